"""The relations model on synthetic photos: two identical men, of whom one wears the hat."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import random_store

from vog import files
from vog.data import graphs
from vog.data.gather import gather
from vog.data.graphs import Edge, Graph, Node
from vog.data.sampling import Groups
from vog.data.schema import OPEN_VOCABULARY, Clip, Features, Layout, Query, Role
from vog.data.texts import texts_of
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.model.detections import feature_width, pack, with_looks
from vog.recipes import load_config
from vog.run import BEST, SHIPPED, Run
from vog.training.api import train

WIDTH, PLACES, CLIPS = 16, 8, 200
LAYOUT = Layout({"name": OPEN_VOCABULARY, "looks": True}, 1, 5, feature_width(WIDTH, WIDTH), WIDTH)
AXES = np.eye(WIDTH, dtype=np.float32)
NOUNS = {"man": 0, "hat": 1, "wall": 2}
SMALL = [
    "model.relations.width=16",
    "model.relations.heads=2",
    "model.relations.candidates=2",
    "model.bank=64",
    "train.batch=8",
    "train.lr=0.01",
]


def photo(rng, place):
    """Its features, and the boxes of the man who wears the hat and of the hat."""
    men = [[x, 30, x + 20, 90] for x in rng.permutation([rng.uniform(0, 25), rng.uniform(55, 80)])]
    hat = [men[0][0] + 5, 30, men[0][0] + 15, 40]
    order = np.r_[rng.permutation(4), 4]
    boxes = np.array([*men, hat, [0, 0, 100, 25], [0] * 4], np.float32)[order]
    classes = torch.tensor(AXES[[0, 0, 1, 2, 2]][order])
    features = (
        with_looks(pack(classes, torch.full((5, 1), -0.8), torch.full((5, 1), 5.0)), classes).half().numpy()
    )
    segment = (AXES[-1 - place] + rng.normal(0, 0.1, WIDTH)).astype(np.float16)
    return (
        Features(features[None], segment[None], boxes[None], np.ones((1, 5), np.float32), np.array([4])),
        men[0],
        hat,
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng, clips, queries, things, items, embeddings = np.random.default_rng(0), [], [], {}, [], {}
    for n in range(CLIPS):
        features, man, hat = photo(rng, place := n % PLACES)
        roles = [
            Role("ARG0", ["man", "in", "hat"], ["man"], [man], [0]),
            Role("V", [f"v{place}"], [f"v{place}"]),
        ]
        clips.append(Clip(f"c{n}", f"c{n}", 100, 100, [man], [0]))
        queries.append(Query(f"q{n}", f"c{n}", "val" if n >= 160 else "train", f"man in hat v{place}", roles))
        nodes = [
            Node("man", "man", "ARG0", boxes=[man], frames=[0]),
            Node("hat", "hat", boxes=[hat], frames=[0]),
        ]
        things[f"q{n}"] = graph = Graph(nodes, [Edge(0, 1, "in", attached=True)], [[0], []])
        items.append((f"c{n}", "key", features))
        embeddings |= dict.fromkeys(texts_of(queries[-1]), AXES[-1 - place] * 0.15)
        embeddings |= {
            key: AXES[NOUNS.get(key[1], 3)] * (1 if key[0] == "noun" else 0.1) for key in graph.texts()
        }
    writer = StoreWriter(tmp_path_factory.mktemp("relations") / "store", LAYOUT)
    writer.write_shard(items)
    tables = {graphs.TABLE: graphs.to_table(queries, things)}
    return writer.finish(
        clips, queries, {clip.id: "key" for clip in clips}, embeddings=embeddings, tables=tables
    )


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    out = tmp_path_factory.mktemp("relations") / "run"
    train(load_config("shipped", [*SMALL, "train.epochs=6"]), store, out)
    return Run.open(out)


def batch_of(run, store, queries, clips=None, change=None):
    queries = np.array(queries)
    groups = Groups(queries, np.array(queries if clips is None else clips)[:, None], np.zeros_like(queries))
    collate = run.collator(store)
    if change:
        own = [replace(graph, things=change(*graph.things)) for graph in collate.graphs]
        collate = type(collate)(
            own, store.all_queries(), store.query_clips, store.embeddings(), store.clip_sizes, "sep"
        )
    return collate(groups, gather(store, groups.clips), np.ones(len(queries)))


@torch.no_grad()
def picks_wearer(run, batch):
    chosen = run.load_model().answer(batch).regions[::2].flatten(1).argmax(1, keepdim=True)
    return batch.overlaps[::2].flatten(1).gather(1, chosen)[:, 0] > 0.5


def test_only_attention_across_things_finds_who_wears_the_hat(run, store, tmp_path):
    assert run.validations[-1]["top1"] == 100
    blind = load_config("shipped", [*SMALL, "train.epochs=6", "model.relations.across=false"])
    assert train(blind, store, tmp_path / "run")["top1"] < 75


def test_without_and_sides_choose_against_the_hat(run, store):
    rows = range(160, 200)
    bare = batch_of(run, store, rows, change=lambda man, hat: [man, replace(hat, negated=True)])
    assert not picks_wearer(run, bare).any()
    left = batch_of(
        run, store, rows, change=lambda man, hat: [replace(man, place="left"), replace(hat, place="left")]
    )
    chosen = run.load_model().answer(left).regions[::2, 0, 0].argmax(1)
    on_left = left.boxes[range(40), 0, 0, chosen, 0] < 0.5
    assert (
        on_left.float().mean()
        > (left.boxes[:, 0, 0, :, 0] < 0.5)[left.overlaps[::2, 0, 0] > 0.5].float().mean()
    )


@torch.no_grad()
def test_an_answer_depends_on_neither_its_batch_nor_a_mirror(run, store):
    model, batch = run.load_model(), batch_of(run, store, [170, 171, 172])
    together, alone = model.answer(batch), model.answer(batch_of(run, store, [171]))
    torch.testing.assert_close(
        (together.regions[2:4], together.present[2:4], together.fits[1:2]), tuple(alone)
    )
    x1, y1, x2, y2 = batch.boxes.unbind(-1)
    mirrored = replace(batch, boxes=torch.stack([1 - x2, y1, 1 - x1, y2], -1))
    torch.testing.assert_close(model.answer(mirrored), together, atol=1e-3, rtol=1e-3)
    assert together.regions[..., 4].max() < -20  # padding


@torch.no_grad()
def test_the_losses_of_a_steps_parts_add_up(run, store):
    model = run.load_model()
    whole, *parts = (model.loss(batch_of(run, store, rows)) for rows in ([0, 1, 2], [0], [1, 2]))
    assert float(whole) == pytest.approx(float(sum(parts)), rel=1e-4)


@torch.no_grad()
def test_a_clause_fits_its_own_place_and_no_other(run, store):
    model, rows = run.load_model(), np.arange(160, 199)
    assert (model.answer(batch_of(run, store, rows)).fits > 0).all()
    assert (model.answer(batch_of(run, store, rows, rows + 1)).fits < 0).all()


def test_going_on_from_a_run_keeps_its_calibration(run, store, tmp_path):
    config = load_config("corrections", [*SMALL, "train.epochs=1", "seed=1"])
    train(config, store, tmp_path / "run", init_from=run.url)
    before, after = run.load_model(), Run.open(tmp_path / "run").load_model()
    torch.testing.assert_close(after.fit.state_dict(), before.fit.state_dict(), atol=0, rtol=0)
    assert not torch.equal(after.network.text.weight, before.network.text.weight)


def test_corrections_need_no_val_split_and_say_what_they_were_scored_on(run, store, tmp_path):
    clips = [Clip(f"c{n}", f"c{n}", 100, 100) for n in range(3)]
    writer, queries = StoreWriter(tmp_path / "few", LAYOUT), store.all_queries()[:3]
    writer.write_shard(
        (clip.id, "key", photo(np.random.default_rng(n), n)[0]) for n, clip in enumerate(clips)
    )
    few = writer.finish(
        clips,
        queries,
        {clip.id: "key" for clip in clips},
        embeddings=store.embeddings(),
        tables={graphs.TABLE: store.table(graphs.TABLE)[:3]},
    )
    config = load_config("corrections", [*SMALL, "train.epochs=3"])
    with pytest.raises(UserError, match="Add a val split"):
        train(config, few, tmp_path / "run")
    result = train(config, few, tmp_path / "run", init_from=run.url)
    assert (result["split"], result["epoch"]) == ("train", 3) and "training clips" in result["remarks"][0]
    assert "were trained on" in (tmp_path / "run/README.md").read_text()


def test_features_without_looks_are_refused(tmp_path):
    with pytest.raises(UserError, match="needs each region's look"):
        train(load_config("shipped"), random_store(tmp_path / "store"), tmp_path / "run")


def test_the_shipped_run_is_small_finished_and_of_its_recipe():
    shipped = Run.open("shipped")
    assert shipped.url == SHIPPED and not shipped.unfinished
    assert shipped.config == load_config("shipped")
    assert files.size(shipped.file(BEST)) < 20e6
