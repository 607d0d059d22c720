"""Imports point one way, and heavy libraries load only where they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import vog

PACKAGE = Path(vog.__file__).parent
LAYERS = [
    "errors progress hf ray_internals s3 tables workers",
    "rules",
    "config files runtime",
    "documents locks resources",
    "checked custom folders formats yaml_files",
    "recipes run_format weights",
    "data",
    "model device synth",
    "perception",
    "language",
    "run video",
    "tracking",
    "evaluation",
    "training",
    "asrl comparison report bench",
    "export",
    "ground sweep demo",
    "benchmarks index",
    "cli __init__",
    "__main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "vog" and len(name) > 1)


def test_every_import_is_from_a_lower_layer():
    upward = [
        (str(path), part)
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
        if part != (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) and RANK[part] >= RANK[own]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "import contextlib, vog.cli\nwith contextlib.suppress(SystemExit): vog.cli.main(['--help'])",
            {"ray", "spacy", "av", "torch", "numpy", "pyarrow", "transformers"},
        ),
        (
            "import vog.data.gather, vog.data.sampling, vog.evaluation.metrics, vog.training.loop",
            {"ray", "spacy", "av"},
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(code, absent):
    output = subprocess.check_output(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True
    )
    assert not absent & set(output.splitlines()[-1].split())
