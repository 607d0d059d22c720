# From the checkout's root: docker build -f cluster/Dockerfile -t REGISTRY/vog:0.1.0 .
# PyPI's torch brings its own CUDA libraries, so the node needs only NVIDIA's driver and container runtime.
FROM python:3.11-slim-bookworm

# gcc and g++ for torch's compiled kernels, wget for KubeRay's probes, rsync and ssh for `ray up`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc g++ wget rsync openssh-client procps \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/vog
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY vog vog
COPY configs configs
# boto3 is for the autoscaler of `ray up`.
RUN pip install --no-cache-dir --constraint constraints.txt . boto3 && python -m spacy download en_core_web_sm

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
ENV RAY_USAGE_STATS_ENABLED=0 RAY_JOB_STOP_WAIT_TIME_S=120
