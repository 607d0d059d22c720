"""Our model, labels, loss and metrics against what the authors' code computes."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import write_store

from vog.asrl.checkpoint import import_checkpoint
from vog.asrl.published import EXTRACTOR
from vog.cli import main
from vog.config import STRATEGIES
from vog.data.collate import Collator
from vog.data.gather import gather
from vog.data.released import Released
from vog.data.sampling import Groups
from vog.data.schema import Clip, Features, Layout, Query, Role
from vog.evaluation.metrics import per_query
from vog.model.loss import grounding_loss
from vog.training.api import open_evaluation, predict

pytestmark = pytest.mark.reference
MODELS = ["imggrnd", "vidgrnd", "vognet", "vognet_norel", "vognet_deep"]
WORDS = [f"Word{number}" for number in range(1, 30)] + ["UNK"]


@pytest.fixture(scope="module")
def cases(keys, tmp_path_factory):
    """The six queries of the key as a store, their groups, and the key's unrounded features."""
    inputs = dict(np.load(keys / "models/inputs.npz"))
    clips, queries, features, groups = [], [], {}, np.full((6, 4), -1)
    listed = json.loads((keys / "models/queries.json").read_text())
    for row, query in enumerate(listed):
        for slot in range(query["num_clips"]):
            groups[row, slot] = len(clips)
            clips.append(Clip(f"{row}-{slot}", f"{row}-{slot}", 720, 405))
            arrays = [
                inputs[name][row, slot]
                for name in ("proposal_features", "segment_features", "proposal_boxes")
            ]
            features[clips[-1].id] = Features(*arrays, np.ones((10, 3)), np.full(10, 3))
        # The key's UNK becomes a word that is listed only in another case.
        words = [WORDS[number - 1].replace("UNK", "word1") for number in query["word_ids"]]
        roles = [
            Role(role["name"], words[slice(*role["span"])], [], role["boxes"], role["frames"])
            for role in query["roles"]
        ]
        queries.append(Query(str(row), f"{row}-{query['target']}", "train", "", roles))
    layout = Layout(EXTRACTOR, 10, 3, 7, 9)
    store = write_store(tmp_path_factory.mktemp("cases"), layout, clips, queries, features, vocabulary=WORDS)
    return store, Groups(np.arange(6), groups, np.array([query["target"] for query in listed])), inputs


def save_as_the_authors(keys, name, strategy, path):
    saved = torch.load(keys / f"end_to_end/{strategy}_vog.pth", weights_only=True)
    settings = json.loads(saved["cfgtxt"])
    for key, value in json.loads((keys / "models/configs.json").read_text())["models"][name].items():
        *parents, leaf = key.split(".")
        node = settings
        for parent in parents:
            node = node[parent]
        node[leaf] = value
    weights = {
        key: torch.from_numpy(array) for key, array in np.load(keys / f"models/{name}.weights.npz").items()
    }
    torch.save(saved | {"cfgtxt": json.dumps(settings), "model_state_dict": weights}, path)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_imported_weights_give_the_authors_logits_labels_and_loss(keys, cases, tmp_path, name, strategy):
    store, groups, inputs = cases
    save_as_the_authors(keys, name, strategy, tmp_path / "model.pth")
    run = import_checkpoint(tmp_path / "model.pth", tmp_path / "run", store.url)
    model, collate = run.load_model(), Collator(store, run.vocabulary, strategy, run.conventions)
    expected = np.load(keys / f"models/{name}.expected.npz")
    if strategy == "svsq":
        slots = np.arange(6)[:, None], groups.target[:, None]
        groups = Groups(groups.queries, groups.clips[slots], groups.target * 0)
        inputs = {key: array[slots] for key, array in inputs.items()}

    def batch_of(rows):
        some = groups[rows]
        exact = {"features": inputs["proposal_features"][rows], "segments": inputs["segment_features"][rows]}
        weight = Released().group_weights(store, some, np.ones((1, len(some)), bool), strategy)[0]
        return collate(some, gather(store, Released().shown_clips(some.clips)) | exact, weight)

    batch = batch_of(slice(None))
    logits, (query, slot) = model(batch), batch.scored.numpy()
    np.testing.assert_array_equal(batch.labels, expected[f"{strategy}_labels"][query, :, slot])
    assert batch.labels.sum() == expected[f"{strategy}_labels"].sum() > 0
    assert grounding_loss(logits, batch) == pytest.approx(expected[f"{strategy}_loss"], rel=1e-5)
    if strategy in ("svsq", "sep"):
        np.testing.assert_allclose(logits.verbs, expected[f"{strategy}_verb_logits"], atol=1e-4, rtol=0)
    for row, loss in enumerate(expected[f"{strategy}_query_loss"]):
        alone = batch_of(slice(row, row + 1))
        assert grounding_loss(model(alone), alone) == pytest.approx(loss, rel=1e-5)

    every_slot = replace(batch, scored=torch.from_numpy(np.indices((6, 5)).reshape(2, -1)))
    ours = model(every_slot).roles.unflatten(0, (6, 5)).transpose(1, 2)
    np.testing.assert_allclose(ours, expected[f"{strategy}_logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_commands_print_the_authors_metrics(keys, asrl_store, tmp_path, capfd, strategy):
    run, data = str(tmp_path / "run"), ["--data", asrl_store.url]
    main(["import-checkpoint", str(keys / f"end_to_end/{strategy}_vog.pth"), run, *data])
    expected = json.loads((keys / "end_to_end/expected.json").read_text())["strategies"][strategy]
    for split in "val", "test":
        capfd.readouterr()
        main(["eval", run, *data, "--split", split, "--target-first", "--json"])
        result, theirs = json.loads(capfd.readouterr().out), expected["target_first"][split]
        assert (result["queries"], result["threshold"]) == (theirs["queries"], expected["threshold"])
        assert result["released"] == pytest.approx({key: 100 * theirs[key] for key in result["released"]})
    assert result["published"]["table"] == "3"


@pytest.mark.parametrize("strategy", ["sep", "temp", "spat"])
def test_each_query_scores_the_same_in_the_authors_shuffled_groups(keys, asrl_store, tmp_path, strategy):
    run = import_checkpoint(keys / f"end_to_end/{strategy}_vog.pth", tmp_path / "run", asrl_store.url)
    lines = map(
        json.loads, gzip.decompress((keys / "end_to_end/per_query.jsonl.gz").read_bytes()).splitlines()
    )
    lines = [line for line in lines if (line["strategy"], line["order"]) == (strategy, "recorded")]
    first = asrl_store.queries["id"].to_pylist().index("val:0")
    clips = np.full((len(lines), 4), -1)
    for row, line in enumerate(lines):
        clips[row, : len(line["clip_rows"])] = asrl_store.query_clips[first:][line["clip_rows"]]
    rows, targets = np.array([(first + line["row"], line["target"]) for line in lines]).T

    evaluation = open_evaluation(run.url, asrl_store.url)
    evaluation.groups = Groups(rows, clips, targets)
    counts = per_query(asrl_store, predict(evaluation), strategy, [evaluation.threshold])
    for key in "acc", "sacc", "cons", "vacc":
        assert counts[f"released.{key}"][0][0].tolist() == [line[key] for line in lines]
