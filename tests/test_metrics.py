import gzip
import json

import numpy as np
import pytest
from factories import random_features, random_store, write_store

from vog.config import STRATEGIES
from vog.data.boxes import iou
from vog.data.gather import gather
from vog.data.groups import evaluation_groups
from vog.data.sampling import Groups
from vog.data.schema import Clip, Layout, Query, Role
from vog.errors import UserError
from vog.evaluation.metrics import METRICS, default_threshold, outcomes, per_query, score, score_thresholds
from vog.evaluation.picks import Picks, groundable, pick, write_predictions


def picks_of(path, cases):
    """A store and its picks, from cases in the format of the answer keys."""
    frames, proposals, _ = np.shape(cases[0]["clips"][0]["proposals"])
    width = max(len(case["clips"]) for case in cases)
    slots = np.full((len(cases), width), -1)
    boxes = np.zeros((*slots.shape, frames, proposals, 4), np.float32)
    verbs = np.zeros(slots.shape, np.float32) if "verb_probs" in cases[0] else None
    clips, queries, probs, scored = [], [], [], []
    for index, case in enumerate(cases):
        for slot, clip in enumerate(case["clips"]):
            slots[index, slot], boxes[index, slot] = len(clips), clip["proposals"]
            name, annotated = f"c{index}-{slot}", clip["annotated_frames"]
            clips.append(Clip(name, name, 720, 405, [[0, 0, 1, 1]] * len(annotated), annotated))
        roles = [Role(role["name"], ["w"], [], role["boxes"], role["frames"]) for role in case["roles"]]
        queries.append(Query(f"q{index}", f"c{index}-{case['target']}", "train", "w", roles))
        for place, role_probs in enumerate(case["probs"]):
            probs.append(np.pad(role_probs, [(0, width - len(role_probs)), (0, 0), (0, 0)]))
            scored.append((index, place))
        if verbs is not None:
            verbs[index, : len(case["clips"])] = case["verb_probs"]
    layout = Layout({"name": "none"}, frames, 1, 1, 1)
    features = random_features(np.random.default_rng(0), layout)
    store = write_store(path, layout, clips, queries, {clip.id: features for clip in clips}, len(clips))
    groups = Groups(np.arange(len(cases)), slots, np.array([case["target"] for case in cases]))
    valid = np.ones(boxes.shape[:-1], bool)
    return store, pick(store, groups, boxes, valid, np.array(probs), *np.transpose(scored), verbs)


@pytest.mark.reference
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_released_reproduces_every_case_of_the_authors_evaluator(tmp_path, test_data, strategy):
    folder = test_data / "reference" / "metrics"
    cases = [
        json.loads(line)
        for line in gzip.decompress((folder / f"{strategy}.jsonl.gz").read_bytes()).splitlines()
    ]
    cases = [case for case in cases if case["expected"]["total"]]  # `Store.rows` leaves the others out too
    summary = json.loads((folder / "summary.json").read_text())[strategy]
    store, picks = picks_of(tmp_path, cases)
    for key in "expected", "expected_at_half":
        threshold = summary[key]["threshold"]
        results, totals = (
            per_query(store, picks, strategy, [threshold]),
            score(store, picks, strategy, threshold),
        )
        for metric in METRICS:
            earned, possible = results[f"released.{metric}"]
            assert earned[0].tolist() == [case[key][metric] for case in cases]
            assert possible.tolist() == [case[key]["total"] for case in cases]
            assert totals["released"][metric] == pytest.approx(100 * summary[key][metric])
    for case, scores in zip(cases, picks.released_clip_scores, strict=True):
        if expected := case.get("expected_clip_scores"):
            assert scores[: len(expected)] == pytest.approx(expected, abs=1e-5)


# Appendix C's "man throwing a ball": two clips of three frames, with the target in slot 0.
MAN, BALL, TREE = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
RIGHT = {("ARG0", 0, 0, 0): 0.8, ("ARG1", 0, 1, 1): 0.8}  # (role, clip, frame, proposal): probability


def worked(path, strategy, scores, man=((MAN, 0),), verb_probs=None):
    names, clips = ["ARG0", "V", "ARG1"], 1 if strategy == "svsq" else 2
    probs = np.full((3, clips, 3, 3), 0.01)
    for (name, *where), value in scores.items():
        probs[names.index(name), *where] = value
    case = {
        "target": 0,
        "clips": [{"proposals": [[MAN, BALL, TREE]] * 3, "annotated_frames": [0, 1]}] * clips,
        "roles": [
            {"name": "ARG0", "boxes": [box for box, _ in man], "frames": [frame for _, frame in man]},
            {"name": "V", "boxes": [], "frames": []},
            {"name": "ARG1", "boxes": [BALL], "frames": [1]},
        ],
        "probs": probs,
    } | ({"verb_probs": verb_probs} if verb_probs else {})
    result = score(*picks_of(path, [case]), strategy, default_threshold(strategy, 5, 5))
    return (*(result["paper"][metric] for metric in METRICS), result["top1"])


@pytest.mark.parametrize(
    ("strategy", "change", "expected"),  # Acc, SAcc, Cons, VAcc, top1
    [
        # Figure 10: only the annotated frame counts.
        ("svsq", {("ARG0", 0, 2, 2): 0.9}, (100, 100, 100, 100, 100)),
        ("svsq", {("ARG0", 0, 0, 2): 0.9}, (50, 0, 100, 100, 50)),
        # Figure 11: a box in the target's other frames is ignored; one in any frame of another clip is wrong.
        ("temp", {("ARG0", 0, 2, 2): 0.9}, (100, 100, 100, 100, 100)),
        ("temp", {("ARG0", 1, 2, 0): 0.3}, (50, 0, 100, 100, 100)),
        ("temp", {("ARG0", 1, 2, 0): 0.2}, (100, 100, 100, 100, 100)),
        ("temp", {("ARG0", 1, 2, 0): 0.9}, (50, 0, 0, 0, 50)),
        ("temp", {("ARG0", 1, 2, 0): 0.9, ("ARG1", 1, 0, 0): 0.9}, (0, 0, 100, 0, 0)),
        # Figure 12: a joined frame has one box, so the target can outbid a distractor there.
        ("spat", {("ARG0", 1, 0, 0): 0.7}, (100, 100, 100, 100, 100)),
        ("spat", {("ARG0", 1, 2, 0): 0.7}, (50, 0, 100, 100, 100)),
        ("spat", {("ARG0", 1, 2, 0): 0.7, ("ARG0", 0, 2, 2): 0.75}, (100, 100, 100, 100, 100)),
        ("spat", {("ARG0", 1, 0, 0): 0.9}, (50, 0, 0, 0, 50)),
        # A role that never fires is grounded nowhere, but top1 needs no threshold.
        ("spat", {("ARG0", 0, 0, 0): 0.1}, (50, 0, 0, 0, 100)),
        ("sep", {("ARG0", 1, 0, 0): 0.9, ("V", 1, 0, 0): 1.0}, (100, 100, 100, 100, 50)),
        ("sep", {("ARG0", 1, 0, 0): 0.9, ("ARG1", 1, 0, 0): 0.9}, (0, 0, 100, 0, 0)),
    ],
)
def test_paper_on_the_cases_of_appendix_c(tmp_path, strategy, change, expected):
    assert worked(tmp_path, strategy, RIGHT | change) == expected


def test_the_verb_score_can_choose_the_clip(tmp_path):
    scores = RIGHT | {("ARG0", 1, 0, 0): 0.9, ("ARG1", 1, 0, 0): 0.9}
    assert worked(tmp_path, "sep", scores, verb_probs=[0.9, 0.1])[:4] == (100, 100, 100, 100)


@pytest.mark.parametrize(
    ("man", "expected"),
    [
        ([(MAN, 0), (MAN, 2)], (75, 50, 100, 100, 75)),  # the mean over annotated frames
        ([(TREE, 0), (MAN, 0)], (100, 100, 100, 100, 100)),  # either of two boxes in one frame
        ([([0, 0, 10, 20], 0)], (100, 100, 100, 100, 100)),  # an IoU of exactly 0.5
    ],
)
def test_a_role_with_several_boxes(tmp_path, man, expected):
    assert worked(tmp_path, "spat", RIGHT | {("ARG0", 0, 2, 2): 0.5}, man) == expected


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), clips=600)


def inputs(store, strategy="spat"):
    """Groups, boxes, valid, coarse probabilities with many ties, and the roles that they are for."""
    groups = evaluation_groups(store, "train", 1 if strategy == "svsq" else 4, "cs")
    batch = gather(store, groups.clips)
    owner, roles = groundable(store, groups.queries)
    rng = np.random.default_rng(0)
    probs = (
        rng.integers(1, 4, batch["valid"][owner].shape)
        / 4
        * rng.choice([0.1, 1], (len(owner), groups.clips.shape[1], 1, 1))
    )
    return (
        groups,
        batch["boxes"],
        batch["valid"],
        probs,
        owner,
        roles - store.roles.offsets[groups.queries[owner]],
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_order_of_proposals_and_slots_changes_nothing(store, strategy):
    groups, boxes, valid, probs, *scored = inputs(store, strategy)
    before = score(store, pick(store, groups, boxes, valid, probs, *scored, None), strategy, 0.2)
    assert before["paper"]["acc"] > 0
    order = np.random.default_rng(1).permutation(valid.shape[-1])
    boxes, valid, probs = (array[:, :, :, order] for array in (boxes, valid, probs))
    assert score(store, pick(store, groups, boxes, valid, probs, *scored, None), strategy, 0.2) == before

    groups = Groups(groups.queries, groups.clips[:, ::-1], groups.clips.shape[1] - 1 - groups.target)
    picks = pick(store, groups, boxes[:, ::-1], valid[:, ::-1], probs[:, ::-1], *scored, None)
    after = score(store, picks, strategy, 0.2)
    assert (after["paper"], after["top1"]) == (before["paper"], before["top1"])
    assert after["released"]["acc"] == before["released"]["acc"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_constant_scores_are_at_chance_when_the_answer_is_listed_first(tmp_path, strategy):
    clips = 1 if strategy == "svsq" else 4
    case = {
        "target": 0,
        "clips": [{"proposals": [[MAN, BALL, TREE]], "annotated_frames": [0]}] * clips,
        "roles": [{"name": "ARG0", "boxes": [MAN], "frames": [0]}],
        "probs": np.full((1, clips, 1, 3), 0.5),
    }
    result = score(*picks_of(tmp_path, [case] * 600), strategy, 0.2)
    chance = 100 / 3 / clips
    assert result["top1"] == pytest.approx(chance, abs=5)
    assert result["paper"]["vacc"] == pytest.approx(100 / clips, abs=5)
    assert max(result["paper"]["acc"], result["released"]["acc"]) < chance + 5


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_many_thresholds_equal_separate_evaluations(store, strategy):
    picks = pick(store, *inputs(store, strategy), None)
    thresholds = np.linspace(0, 0.99, 100).tolist()
    together = score_thresholds(store, picks, strategy, thresholds)
    assert together == [score(store, picks, strategy, threshold) for threshold in thresholds]
    assert len({result["paper"]["acc"] for result in together}) > 2


def test_padding_is_never_picked_and_a_role_with_nothing_to_pick_is_missed(store):
    groups, boxes, valid, probs, owner, place = inputs(store)
    picks = pick(store, groups, boxes, valid, np.where(valid[owner], probs, 1), owner, place, None)
    assert picks.scores.max() < 1
    no_proposals = pick(store, groups, boxes, np.zeros_like(valid), probs, owner, place, None)
    no_scores = pick(store, groups, boxes, valid, probs[:0], owner[:0], place[:0], None)
    for picks in no_proposals, no_scores:
        for strategy in "sep", "temp", "spat":
            result = score(store, picks, strategy, 0)
            assert result["paper"]["acc"] == result["released"]["acc"] == result["top1"] == 0


def test_nan_scores_are_refused(store):
    groups, boxes, valid, probs, *scored = inputs(store)
    with pytest.raises(UserError, match="NaN"):
        pick(store, groups, boxes, valid, probs * np.nan, *scored, None)


def test_picks_survive_batching_and_saving_and_become_predictions(store, tmp_path):
    groups, boxes, valid, probs, owner, place = inputs(store)
    parts = []
    for start in range(0, len(groups), 70):
        part, own = slice(start, start + 70), (owner >= start) & (owner < start + 70)
        parts.append(
            pick(
                store,
                groups[part],
                boxes[part],
                valid[part],
                probs[own],
                owner[own] - start,
                place[own],
                None,
            )
        )
    Picks.concatenate(parts).save(str(tmp_path / "picks.npz"))
    picks = Picks.load(str(tmp_path / "picks.npz"))
    np.testing.assert_equal(vars(picks), vars(pick(store, groups, boxes, valid, probs, owner, place, None)))

    write_predictions(store, picks, outcomes(store, picks, "spat", 0.2), str(tmp_path / "out.jsonl"))
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [record["query"] for record in records] == [f"q{row}" for row in groups.queries]
    last = records[-1]["roles"][-1]["boxes"]
    assert len(last) == valid[-1].any(-1).sum()
    assert last[0]["clip"] == store.clip_ids[groups.clips[-1, 0]] and last[0]["frame"] == 0
    assert last[0]["box"] == pytest.approx(picks.boxes[-1, 0, 0], abs=0.01)
    assert last[0]["score"] == pytest.approx(probs[-1, 0, 0].max())


def test_iou():
    a, b = np.array([0, 0, 9, 9]), np.array([[0, 0, 9, 4], [20, 20, 30, 30]])
    assert iou(a, b) == pytest.approx([4 / 9, 0])
    assert iou(a, b, inclusive=True) == pytest.approx([0.5, 0])
    assert iou(np.zeros(4), np.zeros(4)) == 0
