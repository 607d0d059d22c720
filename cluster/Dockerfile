# From the checkout's root: docker build -f cluster/Dockerfile -t REGISTRY/vog:0.1.0 .
# torch brings its own CUDA libraries, so the node needs only NVIDIA's driver and container runtime.
FROM python:3.14-slim-trixie

# gcc and g++ for torch's compiled kernels, wget for KubeRay's probes, rsync and ssh for `ray up`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc g++ wget rsync openssh-client procps \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/vog
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY vog vog
COPY configs configs
# torch's build, as in the Makefile. This one runs on drivers from 525 on; Blackwell GPUs need cu130.
ARG TORCH=cu126
# boto3 is for the autoscaler of `ray up`.
RUN pip install --no-cache-dir --constraint constraints.txt --extra-index-url https://download.pytorch.org/whl/$TORCH . boto3

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# `ray up` takes HOME from here, or else /root, and mounts the cluster's token in ~/.ray.
ENV HOME=/home/ray
RUN mkdir .ray
# The default extractor's models, which each new pod would otherwise download.
COPY cluster/fetch_models.py /opt/vog/
RUN python /opt/vog/fetch_models.py
# GKE mounts the driver here, and leaves it to the image to look.
ENV PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
ENV RAY_USAGE_STATS_ENABLED=0 RAY_JOB_STOP_WAIT_TIME_S=120
