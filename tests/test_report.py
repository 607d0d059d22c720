import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import chromium
from factories import random_records, write_store
from PIL import Image, ImageColor

from vog.cli import main
from vog.data.schema import Clip, Features, Layout, Query, Role
from vog.errors import UserError
from vog.evaluation.picks import pick
from vog.evaluation.predict import Evaluation
from vog.recipes import load_config
from vog.report.analysis import OUTCOMES, analyse
from vog.report.api import write_report
from vog.report.drawing import draw_boxes, role_colour
from vog.report.gallery import examples
from vog.run import Run
from vog.training.api import open_evaluation, predict, train

MARKUP = '<img src="http://localhost/x.png" onerror="document.title=1"></script> & {{ 7 * 7 }}'
LAYOUT = Layout({"name": "random"}, 3, 2, 6, 5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A barely trained run, whose sentences and one of whose verbs are markup. Its first clips are red."""
    folder = tmp_path_factory.mktemp("report")
    clips, queries, features = random_records(LAYOUT, clips=100)
    Image.new("RGB", (160, 120), "#ff0000").save(folder / "red.png")
    for clip in clips[:50]:
        clip.video, clip.times = str(folder / "red.png"), [0.0] * LAYOUT.frames
    for clip in clips[50:60]:
        clip.video, clip.times = str(folder / "gone.mp4"), [0.0] * LAYOUT.frames
    for query in queries:
        query.sentence += MARKUP
        if query.roles[1].words == ["push"]:
            query.roles[1] = Role("V", [MARKUP], [MARKUP])
    store = write_store(folder / "data", LAYOUT, clips, queries, features)
    # With groups of one, even this model is often right.
    config = load_config("demo", ["train.epochs=2", "eval.clips=1", "eval.threshold=0.001"])
    train(config, store.url, str(folder / "run"))
    return Run.open(str(folder / "run"))


@pytest.fixture(scope="module")
def report(run):
    return write_report(run.url, count=10)


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as page:
        page.open(Path(report["report"]))
        yield page


@pytest.mark.parametrize("strategy", ["svsq", "sep", "temp", "spat"])
def test_the_breakdown_adds_up_to_the_metrics(run, strategy):
    job = open_evaluation(run.url, run.store_url, "train", [f"eval.strategy={strategy}", "eval.clips=2"])
    picks = predict(job)
    picks.scores[:] = np.random.default_rng(0).random(picks.scores.shape) ** 4
    job.threshold = 0.3
    analysis, paper = analyse(job, picks), job.score(picks)["paper"]
    assert 0 < paper["acc"] < 100
    assert 100 * analysis.shares[:, 0].mean() == pytest.approx(paper["acc"])
    assert 100 * analysis.right.mean() == pytest.approx(paper["sacc"])
    rows = analysis.table(analysis.names)
    assert np.average([row[2][0] for row in rows], weights=[row[1] for row in rows]) == pytest.approx(
        paper["acc"]
    )


def test_each_kind_of_error_is_named(run, tmp_path):
    here, there, nowhere = [0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]
    cases = {  # the annotation, and the scores of both proposals in the target and in the distractor
        "right": (here, [[0.9, 0], [0, 0]]),
        "no good proposal": (nowhere, [[0.9, 0], [0, 0]]),
        "wrong clip": (here, [[0.5, 0], [0.9, 0]]),
        "wrong box": (here, [[0.5, 0.9], [0, 0]]),
        "below threshold": (here, [[0.1, 0], [0, 0]]),
    }
    layout = replace(LAYOUT, frames=1)
    boxes = np.array([[here, there]], np.float32)
    features = Features(np.zeros((1, 2, 6)), np.zeros((1, 5)), boxes, np.ones((1, 2)), np.array([2]))
    clips = [Clip(name, name, 100, 100) for name in cases]
    queries = [
        Query(name, name, "val", "it", [Role("ARG0", ["it"], [name], [box], [0])])
        for name, (box, _) in cases.items()
    ]
    store = write_store(tmp_path, layout, clips, queries, dict.fromkeys(cases, features))
    job = Evaluation(replace(run, config=load_config("demo", ["eval.clips=2"])), store, target_first=True)
    probs = np.array([scores for _, scores in cases.values()])[:, :, None]
    rows = np.arange(len(cases))
    proposals = np.broadcast_to(boxes, (*probs.shape, 4))
    picks = pick(store, job.groups, proposals, np.ones(probs.shape, bool), probs, rows, 0 * rows, None)
    assert [list(OUTCOMES)[code] for code in analyse(job, picks).outcomes[:, 0]] == list(cases)


def test_the_gallery_has_pixels_where_there_are_any(run, caplog):
    gallery = examples(open_evaluation(run.url, run.store_url), 20)
    assert len(gallery) == 20
    assert [example.right for example in gallery[:4]] == [True, False, True, False]
    for example in gallery:
        red, green, _ = np.median(example.picture, axis=(0, 1))
        assert (red > 200 and green < 50) == (int(example.query.clip[1:]) < 50)
    assert "gone.mp4" in caplog.text


def test_labels_of_one_box_are_all_visible():
    image, roles = Image.new("RGB", (200, 150)), ["ARG0", "ARG1", "ARG2"]
    draw_boxes(image, [(role, role, [190, 0, 200, 150]) for role in roles])
    left_of_the_box = np.array(image)[:, :185]
    for role in roles:
        assert (left_of_the_box == ImageColor.getrgb(role_colour(role))).all(-1).sum() > 100


def test_the_command_replaces_only_its_own_page(run, report, tmp_path, capsys):
    out = tmp_path / "page.html"
    shutil.copy(report["report"], out)
    main(["report", run.url, "--out", str(out), "--examples", "0", "--split", "test", "--json"])
    assert json.loads(capsys.readouterr().out)["split"] == "test"
    assert "Gallery" not in out.read_text(encoding="utf-8")
    out.write_text("my notes")
    with pytest.raises(UserError, match="is not a report"):
        write_report(run.url, out=str(out))
    assert out.read_text() == "my notes"


def test_the_page_asks_for_nothing_else(page, report):
    urls = {event["request"]["url"] for event in page.seen("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {Path(report["report"]).as_uri()}
    assert not page.seen("Log.entryAdded")  # where a blocked request would show
    assert not page.seen("Runtime.exceptionThrown")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3 + 20
    assert f"{report['paper']['sacc']:.1f}" in page.evaluate("metrics.innerText")


def test_markup_shows_as_text(page):
    sentences = page.evaluate("[...document.querySelectorAll('.sentence')].map(node => node.innerText)")
    assert len(sentences) == 20
    assert all(sentence.endswith(MARKUP) for sentence in sentences)
    assert not page.evaluate("document.querySelector('[onerror]') !== null")


def test_the_filters_work(page):
    def shown(**choices):
        return page.evaluate(
            f"""for (const select of document.querySelectorAll('select')) {{
                select.value = {json.dumps(choices)}[select.name] ?? '';
                select.dispatchEvent(new Event('change', {{bubbles: true}}));
            }}
            [...document.querySelectorAll('.example')].filter(e => e.offsetHeight).map(e => e.innerText)"""
        )

    everything = shown()
    assert len(everything) == 20
    for choices, text in [
        ({"strategy": "TEMP"}, "TEMP · "),
        ({"result": "right"}, " · right"),
        ({"result": "wrong", "strategy": "SPAT"}, "SPAT · wrong"),
        ({"verb": MARKUP}, f"[V {MARKUP}]"),
    ]:
        assert 0 < len(shown(**choices)) < 20
        assert shown(**choices) == [card for card in everything if text in card]
    right, wrong = (shown(role="ARG1", result=result) for result in ("right", "wrong"))
    assert len(right) + len(wrong) == len(shown(role="ARG1")) < 20
    assert right and all(card.partition("[ARG1")[2].partition("] ")[2].startswith("right") for card in right)
