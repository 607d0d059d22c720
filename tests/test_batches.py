import numpy as np
import pytest
import torch
from factories import random_records, random_store, write_store
from modelling import first_batch, seeded_model, tiny, unsaved_run

from vog.config import STRATEGIES
from vog.data import strategies
from vog.data.collate import Collator
from vog.data.conventions import Conventions
from vog.data.gather import gather
from vog.data.released import Released
from vog.data.sampling import Groups
from vog.data.schema import Layout, Role
from vog.device import Device
from vog.evaluation.predict import Evaluation

LAYOUT = Layout({"name": "random"}, 3, 7, 6, 5)


def test_where_the_strategies_place_a_box():
    boxes = np.broadcast_to(np.float32([10, 10, 50, 40]), (1, 3, 4, 1, 4))
    sizes = np.full((1, 3, 2), [100, 50])
    placed = {name: strategies.positions(boxes, sizes, name)[0, 2, 1, 0] for name in ("sep", "temp", "spat")}
    assert placed["sep"] == pytest.approx([0.1, 0.2, 0.5, 0.8, 0.25])
    assert placed["temp"] == pytest.approx([0.1, 0.2, 0.5, 0.8, 2.25])
    assert placed["spat"] == pytest.approx([2.1, 0.2, 2.5, 0.8, 0.25])


def test_a_box_labels_only_its_own_frame(tmp_path):
    clips, queries, features = random_records(LAYOUT, ragged=False)
    features["c0"].boxes[:] = [100, 100, 110, 110]
    features["c0"].boxes[:, 2], features["c0"].boxes[:, 4] = [0, 0, 10, 10], [0, 0, 10, 20]  # IoU 1 and 0.5
    queries[0].roles = [Role("ARG0", ["man"], ["man"], [[0, 0, 10, 10]], [1]), Role("V", ["runs"], ["run"])]
    store = write_store(tmp_path, LAYOUT, clips, queries, features)
    groups = Groups(np.array([0]), np.array([[1, 0, -1]]), np.array([1]))
    batch = Collator(store, ["?"], "spat", Conventions())(groups, gather(store, groups.clips), np.ones(1))
    assert batch.labels.nonzero().tolist() == [[0, 1, 1, 2], [0, 1, 1, 4]]
    assert batch.weights[0].mean(-1).tolist() == [[1, 1, 1], [0, 1, 0], [0, 0, 0]]


def test_long_queries_are_cut_only_as_released(tmp_path):
    clips, queries, features = random_records(LAYOUT)
    queries[0].roles += [Role("ARGM-MNR", ["so"] * 9, [])] * 4
    store = write_store(tmp_path, LAYOUT, clips, queries, features)
    groups = Groups(np.array([0]), np.array([[0]]), np.array([0]))
    ours, theirs = (
        Collator(store, ["?"], "svsq", own)(groups, gather(store, groups.clips))
        for own in (Conventions(), Released())
    )
    assert len(ours.words) == sum(len(role.words) for role in queries[0].roles)
    assert ours.role_present.sum() == len(queries[0].roles)
    assert theirs.role_present.sum() == 5
    assert len(theirs.words) == min(20, sum(len(role.words) for role in queries[0].roles[:5]))


def test_a_verb_label_says_whether_the_clip_shows_the_verb(tmp_path):
    store = random_store(tmp_path)
    run = unsaved_run(tiny("data.strategy=sep"), store)
    groups = Evaluation(run, store).groups
    batch = Collator(store, run.vocabulary, "sep", Conventions())(
        groups, gather(store, groups.clips), np.ones(len(groups))
    )
    verbs = np.array([store.query(row).roles[1].lemmas[0] for row in range(40)])  # a query per clip
    np.testing.assert_array_equal(batch.verb_labels, verbs[groups.clips] == verbs[groups.queries, None])
    assert first_batch(unsaved_run(tiny(), store), store).verb_labels is None


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_order_of_proposals_changes_no_metric(tmp_path, strategy):
    clips, queries, features = random_records(LAYOUT, clips=150, ragged=False)
    results, rng = [], np.random.default_rng(0)
    for name in "ab":
        store = write_store(tmp_path / name, LAYOUT, clips, queries, features)
        run = unsaved_run(tiny(f"data.strategy={strategy}"), store)
        evaluation = Evaluation(run, store)
        results.append(evaluation.score(evaluation.predict(seeded_model(run).eval(), Device(where="cpu"))))
        for own in features.values():
            order = rng.permutation(LAYOUT.proposals)
            own.features, own.boxes, own.scores = (
                own.features[:, order],
                own.boxes[:, order],
                own.scores[:, order],
            )
    assert results[0] == results[1]


def test_constant_scores_gain_nothing_from_gt5s_order(tmp_path):
    store = random_store(tmp_path, clips=1500, ragged=False)
    run = unsaved_run(tiny("data.proposals=gt5"), store)
    model, evaluation = seeded_model(run).eval(), Evaluation(run, store, target_first=True)
    torch.nn.init.zeros_(model.classifier.logit.weight)
    result = evaluation.score(evaluation.predict(model, Device(where="cpu")))
    assert result["top1"] < 9  # chance is 1 in 4 clips x 5 proposals, a little more where boxes overlap
