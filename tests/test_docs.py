"""The manual's commands run, on small stand-ins for the files that they name."""

import json
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import layouts
import pytest
from factories import random_records, write_store
from films import film, needs_models
from modelling import TINY, tiny

from vog import files
from vog.cli import build_parser, main
from vog.data.schema import Layout
from vog.recipes import dotted
from vog.sweep.plan import make_plan
from vog.training.api import train
from vog.video.sources import open_video

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SMALL = [f"{key}={value}" for key, value in dotted(TINY).items()]
# These take minutes, or need a corpus. Their own tests run them, and here they are only parsed.
ELSEWHERE = ("demo", "bench", "roles train", "roles score", "data build-asrl")
WITH_MODELS = ("README.md", "ground.md", "search.md", "videos.md", "labels.md", "benchmarks.md")


def commands(text):
    lines = re.findall(r"^ *(?:\$ )?vog (.*)", re.sub(r"\\\n", " ", text), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def python(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def store_at(path):
    if not Path(path, "manifest.json").exists():
        layout = Layout({"name": "random", "looks": True}, 3, 7, 6, 5)
        write_store(path, layout, *random_records(layout, 20))
    return path


def run_at(path, data):
    if not Path(path).exists():
        train(tiny("train.epochs=1"), store_at(data), path)


def run_command(words):
    args, name = build_parser().parse_args(words), " ".join(words)
    if name.startswith(ELSEWHERE) or re.search("jhmdb|asrl.*--proposals p100", name):
        return
    if words[0] == "sweep":  # planned, but not trained
        stores = {name: store_at(path) for name, _, path in (word.rpartition("=") for word in args.data)}
        assert make_plan(args.file, stores, args.out, args.overrides, args.finish_with, args.seeds).cells
        return
    if data := getattr(args, "data", None) or getattr(args, "store", None):
        store_at(data)
    for run in filter(None, [getattr(args, "run", None), getattr(args, "init_from", None)]):
        if run != "shipped":
            run_at(run, data or "stores/any")
    for run in getattr(args, "runs", ()):
        run_at(run, "stores/any")
    if "--workers" in words:
        del words[words.index("--workers") : words.index("--workers") + 2]
    smaller = {
        "train": ["train.epochs=1", *SMALL * (getattr(args, "init_from", None) != "shipped")],
        "synth": ["--clips=20"],
        "from-videos": ["--frames=1"],
    }
    main([*words, *smaller.get(words[1] if words[0] == "data" else words[0], [])])


def pages(having, with_models):
    return [
        name
        for name, path in PAGES.items()
        if having(path.read_text()) and (name in WITH_MODELS) == with_models
    ]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = ROOT / "tests/asrl/keys/end_to_end"
    with tarfile.open(keys / "release.tar.gz") as archive:
        archive.extractall(".", filter="data")
    Path("release").rename("asrl")
    shutil.copy(keys / "spat_vog.pth", ".")
    shutil.copytree(ROOT / "examples/custom", "examples/custom")


@pytest.mark.parametrize("page", pages(commands, with_models=False))
def test_the_commands_of_a_page(page, ray_cluster, folder):
    for words in commands(PAGES[page].read_text()):
        run_command(words)


@pytest.mark.parametrize("page", pages(python, with_models=False))
def test_the_python_of_a_page(page, folder):
    store_at("stores/asrl")
    run_at("runs/spat", "data/shapes")
    for code in python(PAGES[page].read_text()):
        exec(code, {})


@needs_models
@pytest.mark.parametrize("page", WITH_MODELS)
def test_a_page_that_needs_the_networks(page, test_data, ray_cluster, folder):
    [men] = open_video(test_data / "data/clips/arm_wrestling.mp4").read([80])
    text = PAGES[page].read_text()
    film("clip.mp4", [men] * 2, [0, 70 if "--start" in text else 0.1])
    Path("videos").mkdir()
    film("videos/a.mp4", [men])
    box = {"phrase": "a man", "frame": 0, "box": [10, 10, 160, 240]}
    line = {"id": "a", "video": "clip.mp4", "split": "train", "sentence": "A man throws a ball."}
    Path("annotations.jsonl").write_text(json.dumps(line | {"boxes": [box]}))
    layouts.hcstvg(Path("downloads/hcstvg"), 1)
    for words in commands(text):
        run_command(words)
    for code in python(text):
        exec(code, {})


def test_each_commands_help_has_an_example_of_it():
    def leaves(parser):
        inner = [
            one for action in parser._actions if action.nargs == "A..." for one in action.choices.values()
        ]
        return [leaf for one in inner for leaf in leaves(one)] or [parser]

    for parser in leaves(build_parser()):
        (words,) = commands(parser.epilog)
        assert build_parser().parse_args(words)._command is parser.get_default("_command")


def test_links_lead_somewhere():
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert files.exists(str(path)), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (
                    page.name
                )
