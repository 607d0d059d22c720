import gzip
import json
import subprocess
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
    assert load("cluster/rayjob.yaml")["spec"]["rayClusterSpec"] == spec
    (head,), (group,) = spec["headGroupSpec"]["template"]["spec"]["containers"], spec["workerGroupSpecs"]
    gpus = int(group["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"])
    assert {"name": "VOG_MAX_GPUS", "value": str(group["maxReplicas"] * gpus)} in head["env"]


def test_the_ray_up_file_fits_rays_schema():
    import ray

    schema = json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(load("cluster/aws.yaml"), schema)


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
