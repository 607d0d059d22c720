import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]


def load(name):
    return yaml.safe_load((ROOT / name).read_text())


def strict(schema):
    """KubeRay's schemas accept any unknown key."""
    if isinstance(schema, dict):
        schema = {key: strict(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_kuberay_files_fit_their_schemas(test_data, kind):
    with gzip.open(test_data / f"data/kuberay/{kind}_v1.schema.json.gz") as file:
        validator = jsonschema.Draft7Validator(strict(json.load(file)))
    manifest = load(f"cluster/{kind}.yaml")
    validator.validate(manifest)
    manifest["spec"].get("rayClusterSpec", manifest["spec"])["headGroupSpec"]["misspelt"] = 1
    assert not validator.is_valid(manifest)


def test_the_kuberay_files_agree_and_declare_their_size():
    spec = load("cluster/raycluster.yaml")["spec"]
    job = load("cluster/rayjob.yaml")["spec"]["rayClusterSpec"]
    assert job | {"workerGroupSpecs": None} == spec | {"workerGroupSpecs": None}
    for own in spec, job:
        (head,), (group,) = own["headGroupSpec"]["template"]["spec"]["containers"], own["workerGroupSpecs"]
        gpus = int(group["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"])
        assert {"name": "VOG_MAX_GPUS", "value": str(group["maxReplicas"] * gpus)} in head["env"]


def test_the_ray_up_file_fits_rays_schema():
    import ray

    schema = json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(load("cluster/aws.yaml"), schema)


def test_the_image_names_the_home_in_which_ray_up_mounts_the_token():
    from ray.autoscaler._private.auth_token import AUTH_TOKEN_REMOTE_PATH
    from ray.autoscaler._private.docker import docker_start_cmds

    image = (ROOT / "cluster/Dockerfile").read_text()
    (home,) = re.findall(r"^ENV HOME=(\S+)$", image, re.MULTILINE)
    (user,) = re.findall(r"useradd --create-home .* (\w+)$", image, re.MULTILINE)
    command = docker_start_cmds(
        "ubuntu", "vog", {AUTH_TOKEN_REMOTE_PATH: ""}, "vog", [], "vog", home, "docker"
    )
    assert f":/home/{user}/.ray/auth_token " in command


def test_the_image_is_given_every_file_that_it_copies():
    copies = re.findall(r"^COPY (.+) \S+$", (ROOT / "cluster/Dockerfile").read_text(), re.MULTILINE)
    given = (ROOT / "cluster/Dockerfile.dockerignore").read_text().split()
    for name in " ".join(copies).split():
        assert (ROOT / name).exists() and f"!{name}" in given


def test_the_image_holds_all_that_the_default_extractor_reads():
    from vog.perception.sam import Sam
    from vog.perception.settings import Settings, describe

    script = [sys.executable, ROOT / "cluster/fetch_models.py"]
    fetched = subprocess.run(script, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True)
    if "LocalEntryNotFoundError" in fetched.stderr:
        pytest.skip("the default models are not in Hugging Face's cache")
    models = *Settings.of(describe(frames=1)).models(), Sam().model
    assert fetched.stdout.split() == [str(model.file("model.safetensors").parent) for model in models]


@pytest.mark.parametrize("build", ["", "cpu", "cu126"])
def test_make_installs_the_chosen_build_of_torch(build):
    commands = subprocess.check_output(
        ["make", "-nB", ".venv/installed", f"TORCH={build}"], cwd=ROOT, text=True
    )
    assert re.findall(r"download.pytorch.org/whl/(\w*)", commands) == [build] * bool(build)


def test_the_slurm_script_parses():
    subprocess.run(["bash", "-n", ROOT / "cluster/slurm.sh"], check=True)


def test_a_job_uploads_only_code(tmp_path):
    from ray._private.runtime_env.packaging import create_package

    code = {"vog/data/store.py", "configs/paper/base.yaml", "jobs/train.py"}
    for name in code | {".git/HEAD", ".venv/vog/a.py", "data/a", "runs/a/b", ".env", "vog/__pycache__/a.pyc"}:
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / name).write_text("text")
    excludes = load("jobs/runtime_env.yaml")["excludes"]
    create_package(
        str(tmp_path / "checkout"), tmp_path / "job.zip", include_gitignore=True, excludes=excludes
    )
    assert set(ZipFile(tmp_path / "job.zip").namelist()) == code
