import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import browser  # noqa: F401
from factories import random_records, write_store
from faults import assert_survives
from PIL import Image, ImageColor

from vog.cli import main
from vog.data.schema import Clip, Features, Layout, Query, Role
from vog.errors import UserError
from vog.evaluation.picks import pick
from vog.evaluation.predict import Evaluation
from vog.recipes import load_config
from vog.report.analysis import OUTCOMES, Analysis, analyse
from vog.report.api import write_report
from vog.report.drawing import Label, Mark, draw_marks, role_colour
from vog.report.gallery import choose, examples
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
    return write_report(Path(run.url), Path(run.store_url), count=20)


@pytest.fixture(scope="module")
def page(browser, report):  # noqa: F811
    browser.open(Path(report["report"]))
    return browser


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


def test_each_kind_of_error_is_named_and_drawn(run, tmp_path):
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
    analysis = analyse(job, picks)
    assert [list(OUTCOMES)[code] for code in analysis.outcomes[:, 0]] == list(cases)

    def has_line(column, x, y):
        """Whether ARG0's colour is all along a box's lower edge, which a dashed line's is not."""
        edge = np.array(column)[26 + 3 * y - 1, 3 * x - 29 : 3 * x - 1]
        return (edge == ImageColor.getrgb(role_colour("ARG0"))).all()

    for example, name in zip(examples(job, picks, analysis, rows), cases, strict=True):
        target, distractor = example.columns
        assert example.outcomes == [[name]]
        assert has_line(target, 30, 30) == (name == "wrong box")
        assert has_line(distractor, 10, 10) == (name == "wrong clip")
    picks.boxes[:] += 60  # away from the annotation, which would cover it
    (unsure,) = examples(job, picks, analysis, [list(cases).index("below threshold")])
    assert has_line(unsure.columns[0], 70, 70)


def test_the_gallery_takes_every_kind_of_error_and_all_of_a_few():
    outcomes = np.array([0] * 300 + [2] * 100 + [3, 4])[:, None]

    def kinds(rows, count):
        places = np.arange(len(outcomes[rows]))
        chosen = choose(Analysis(places, places, places, outcomes[rows], places), count)
        assert len(set(chosen)) == len(chosen)
        return np.bincount(outcomes[rows][chosen, 0], minlength=5).tolist()

    assert kinds(slice(None), 8) == [2, 0, 4, 1, 1]
    assert kinds(slice(315), 32) == [17, 0, 15, 0, 0]
    assert kinds(slice(299, None), 8) == [1, 0, 5, 1, 1]


def test_the_gallery_has_pixels_where_there_are_any(run, caplog):
    job = open_evaluation(run.url, run.store_url)
    picks = predict(job)
    analysis = analyse(job, picks)
    gallery = list(examples(job, picks, analysis, choose(analysis, 20)))
    assert len(gallery) == 20
    assert [example.right for example in gallery[:4]] == [True, False, True, False]
    for example in gallery:
        red, green, _ = np.median(example.columns[0], axis=(0, 1))
        assert (red > 200 and green < 50) == (int(example.query.clip[1:]) < 50)
    assert "gone.mp4" in caplog.text


def test_labels_of_one_box_are_all_visible():
    image, roles = Image.new("RGB", (200, 150)), ["ARG0", "ARG1", "ARG2"]
    draw_marks(image, [Mark([190, 0, 200, 150], Label(role, 14, role_colour(role))) for role in roles])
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


def test_a_kill_or_a_full_disk_leaves_a_whole_page(run, report, tmp_path):
    shutil.copy(report["report"], tmp_path / "page.html")
    assert_survives(lambda: write_report(run.url, out=tmp_path / "page.html", count=0), tmp_path)


def test_the_page_asks_for_nothing_else(page, report):
    assert page.requests() == {Path(report["report"]).as_uri()}
    assert not page.faults()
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
        ({"result": "right"}, " · right"),
        ({"result": "wrong"}, "SPAT · wrong"),
        ({"result": "wrong box"}, "wrong box"),
        ({"verb": MARKUP}, f"[V {MARKUP}]"),
    ]:
        assert 0 < len(shown(**choices)) < 20
        assert shown(**choices) == [card for card in everything if text in card]
    right, wrong = (shown(role="ARG1", result=result) for result in ("right", "wrong"))
    assert len(right) + len(wrong) == len(shown(role="ARG1")) < 20
    assert right and all(card.partition("[ARG1")[2].partition("] ")[2].startswith("right") for card in right)
    assert all(card.startswith("SPAT · ARG1 right") for card in right)
    assert all(card.startswith("SPAT · ARG1 wrong") for card in wrong)


def test_the_page_fits_a_phone_and_follows_its_theme(page):
    page.show(360, "dark")
    assert not page.scrolls_sideways()
    assert page.brightness() < 64
    page.evaluate("document.querySelectorAll('.example')[9].scrollIntoView()")
    assert page.evaluate("document.forms[0].getBoundingClientRect().top") == 0
    small = page.evaluate("(button = document.querySelector('.clips button')).click(); button.offsetWidth")
    assert page.evaluate("document.querySelector('dialog[open] img').offsetWidth") > 2 * small
    page.show(1280, "light")
    assert page.brightness() > 192
