import json
import pickle
from collections import Counter

import numpy as np
import pytest
from factories import random_features, random_store, write_store

from vog.data.groups import evaluation_groups
from vog.data.lemmas import ROLES
from vog.data.sampling import Sampler
from vog.data.schema import Clip, Layout, Query, Role
from vog.errors import UserError

LAYOUT = Layout({"name": "none"}, 1, 1, 1, 1)
BOX = {"boxes": [[0, 0, 9, 9]], "frames": [0]}


def store_of(path, clips, queries):
    features = random_features(np.random.default_rng(0), LAYOUT)
    return write_store(path, LAYOUT, clips, queries, {clip.id: features for clip in clips}, 1000)


def corpus(path, sentences, split="train"):
    """A clip for each sentence, which gives the lemmas of V, ARG0, ... in turn."""
    clips = [Clip(f"c{i}", f"v{i}", 10, 10) for i in range(len(sentences))]
    queries = []
    for i, sentence in enumerate(sentences):
        roles = [
            Role(name, [word], [word], **BOX) for name, word in zip(ROLES, sentence.split(), strict=False)
        ]
        queries.append(Query(f"q{i}", f"c{i}", split, sentence, roles))
    return store_of(path, clips, queries)


def random_corpus(path, seed):
    """Few lemmas, and every oddity: roles with several lemmas or none, repeated, absent or unknown."""
    rng = np.random.default_rng(seed)
    clips = [Clip(f"c{i}", f"v{rng.integers(40)}", 10, 10) for i in range(60)]
    queries = []
    for index in range(120):
        clip = rng.integers(60)
        names = rng.choice([*ROLES, "ARG0", "ARG3"], rng.integers(1, 7), replace=False).tolist()
        lemmas = [rng.choice(list("abc"), rng.choice(3, p=[0.1, 0.7, 0.2])).tolist() for _ in names]
        roles = [Role(name, ["w"], words, **BOX) for name, words in zip(names, lemmas, strict=True)]
        queries.append(Query(f"q{index}", f"c{clip}", ["train", "train", "val", "test"][clip % 4], "", roles))
    return store_of(path, clips, queries)


class BruteForce:
    """The rules, as the docs state them."""

    def __init__(self, store, splits):
        self.store = store
        self.lemmas = {}
        for row in range(len(store.query_clips)):
            if (query := store.query(row)).split in splits:
                self.lemmas[row] = {}
                for role in query.roles:
                    if role.name in ROLES:
                        self.lemmas[row].setdefault(role.name, []).extend(role.lemmas or [None])

    def sharing(self, row, names):
        wanted = self.lemmas[row]
        return {q for q, has in self.lemmas.items() if all(wanted[n][0] in has.get(n, []) for n in names)}

    def allowed(self, row):
        clips, sources = self.store.query_clips, self.store.clip_sources
        fitting = {clips[q] for q in self.sharing(row, self.lemmas[row])} if self.lemmas[row] else set()
        return {clips[q] for q in self.lemmas if sources[clips[q]] != sources[clips[row]]} - fitting

    def contrastive(self, row, name):
        others = set(self.lemmas[row]) - {name}
        return {self.store.query_clips[q] for q in self.sharing(row, others)} & self.allowed(row)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("splits", [("train",), ("val", "test")])
def test_candidates_and_draws_equal_a_brute_force_search(tmp_path, seed, splits):
    store = random_corpus(tmp_path, seed)
    sampler, brute = Sampler(store, splits), BruteForce(store, splits)
    candidates, rows = sampler.candidates, np.array(list(brute.lemmas))
    drawn = {mode: sampler.distractors(rows, 7, mode, seed, 0) for mode in ("cs", "rnd")}
    for index, row in enumerate(rows):
        allowed, signature, contrastive = brute.allowed(row), candidates.signatures[row], set()
        for column, name in enumerate(ROLES):
            expected = brute.contrastive(row, name) if name in brute.lemmas[row] else set()
            listed = candidates.at(signature, column, np.arange(candidates.size[signature, column]))
            assert set(listed) & allowed == expected
            contrastive |= expected
        assert not contrastive or drawn["cs"][index, 0] in contrastive
        for clips in drawn.values():
            real = clips[index, : min(7, len(allowed))]
            assert len(set(real)) == len(real) and set(real) <= allowed
            assert (clips[index, len(real) :] == -1).all()


def assert_uniform(values, expected):
    counts = Counter(values)
    assert set(counts) == set(expected)
    mean, freedom = counts.total() / len(counts), len(counts) - 1
    assert sum((n - mean) ** 2 / mean for n in counts.values()) < freedom + 5 * (2 * freedom) ** 0.5


@pytest.mark.parametrize("mode", ["cs", "rnd"])
@pytest.mark.parametrize("others", [3, 20])  # a list that is searched in full, and one that is not
def test_distractors_and_the_targets_slot_are_uniform(tmp_path, mode, others):
    store = corpus(tmp_path, ["run man"] * 500 + [f"run noun{i}" for i in range(others)])
    sampler = Sampler(store, ["train"])
    groups = [sampler.draw(np.arange(500), 3, mode, 0, epoch) for epoch in range(12)]
    clips = np.concatenate([group.clips for group in groups])
    assert_uniform(clips[clips >= 500].tolist(), range(500, 500 + others))
    assert_uniform(np.concatenate([group.target for group in groups]).tolist(), range(3))


def test_more_than_four_roles_drop_some_at_random(tmp_path):
    contrasts = ["x b c d e", "a x c d e", "a b x d e", "a b c x e", "a b c d x"]
    store = corpus(tmp_path, contrasts + ["a b c d e"] * 1000 + ["z z z z z"] * 50)
    clips = Sampler(store, ["train"]).distractors(np.arange(5, 1005), 3, "cs", 0, 0)
    assert_uniform(clips.ravel().tolist(), range(5))


def test_fewer_than_four_roles_are_filled_at_random(tmp_path):
    store = corpus(tmp_path, ["x b", "a x"] + ["z z"] * 5 + ["a b"] * 500)
    clips = Sampler(store, ["train"]).distractors(np.arange(7, 507), 3, "cs", 0, 0)
    assert (np.sort(clips[:, :2]) == [0, 1]).all()
    assert_uniform(clips[:, 2].tolist(), range(2, 7))


def test_the_mixed_mode_is_a_coin_for_each_query(tmp_path):
    store = corpus(tmp_path, ["x b"] + ["z z"] * 200 + ["a b"] * 800)
    clips = Sampler(store, ["train"]).distractors(np.arange(201, 1001), 1, "cs+rnd", 0, 0)
    assert 0.44 < (clips == 0).mean() < 0.56


def test_a_draw_depends_only_on_seed_epoch_and_query(tmp_path):
    store = random_corpus(tmp_path, 0)
    sampler, rows = Sampler(store, ["train"]), store.rows("train")
    whole = sampler.draw(rows, 4, "cs+rnd", 1, 2)
    assert (whole.clips[np.arange(len(rows)), whole.target] == store.query_clips[rows]).all()
    shipped = pickle.loads(pickle.dumps(sampler))
    for part in np.array_split(np.random.default_rng(0).permutation(len(rows)), 20):
        assert (shipped.draw(rows[part], 4, "cs+rnd", 1, 2).clips == whole[part].clips).all()
    for seed, epoch in (1, 3), (2, 2), (2, 1):
        assert (sampler.draw(rows, 4, "cs+rnd", seed, epoch).clips != whole.clips).any(1).mean() > 0.9


def test_too_few_videos_leave_the_last_slots_empty(tmp_path):
    sampler = Sampler(corpus(tmp_path, ["a b", "c d"]), ["train"])
    groups = sampler.draw(np.arange(2), 4, "cs", 0, 0)
    assert (np.sort(groups.clips[:, :2]) == [0, 1]).all() and (groups.clips[:, 2:] == -1).all()
    assert sampler.draw(np.arange(2), 1, "cs", 0, 0).clips.tolist() == [[0], [1]]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), clips=200)


@pytest.mark.parametrize("clips", [1, 2, 4, 8])
@pytest.mark.parametrize(("sampling", "column"), [("cs", "contrastive"), ("rnd", "random")])
def test_evaluation_groups_are_the_stored_ones_and_never_touch_training(store, clips, sampling, column):
    groups = evaluation_groups(store, "val", clips, sampling)
    first = evaluation_groups(store, "val", clips, sampling, target_first=True)
    assert groups.queries.tolist() == store.rows("val").tolist()
    assert (np.sort(groups.clips) == np.sort(first.clips)).all() and not first.target.any()
    assert (groups.clips[np.arange(len(groups)), groups.target] == first.clips[:, 0]).all()
    assert len(set(groups.target)) >= min(clips, 6)
    assert not np.isin(groups.clips, [-1, *store.query_clips[store.rows("train")]]).any()
    for row, listed in zip(first.queries, first.clips, strict=True):
        assert [store.clip_ids[c] for c in listed[1:4]] == getattr(store.query(row), column)[: clips - 1]


def from_file(store, path, *lines, clips=4, **options):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return evaluation_groups(store, "val", clips, "cs", file=str(path), **options)


def test_a_groups_file_keeps_its_order_and_says_what_it_leaves_out(store, tmp_path, caplog):
    lines = [
        {"target": "c8", "clips": ["c4", "c9", "c8"]},
        {"target": "c3", "query": "q3", "clips": ["c3", "c4"]},
        {"target": "c4", "clips": ["c4", "c3"]},
    ]
    groups = from_file(store, tmp_path / "g.jsonl", *lines)
    assert (groups.queries.tolist(), groups.target.tolist()) == ([3, 8], [0, 2])
    assert groups.clips.tolist() == [[3, 4, -1], [4, 9, 8]]
    assert "only 2 of the 40 val queries" in caplog.text and "1 queries are not scored" in caplog.text
    assert from_file(store, tmp_path / "g.jsonl", *lines, target_first=True).clips[1].tolist() == [8, 4, 9]
    assert from_file(store, tmp_path / "g.jsonl", *lines, clips=1).clips.tolist() == [[3], [8]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"target": "c8", "clips": ["c8", "nope"]}, "no clip 'nope'"),
        ({"target": "c8", "clips": ["c4", "c9"]}, "not among"),
        ({"target": "c8", "clips": ["c8", "c4", "c4"]}, "listed twice"),
        ({"target": "c8", "clips": [f"c{i}" for i in range(9)]}, "at most 8"),
        ({"target": "c8", "clips": ["c8"], "query": "q3"}, "has no query 'q3'"),
        ({"target": "c3", "clips": ["c3"], "query": "q3"}, "already has a group, on line 1"),
        ({"target": "c8", "clips": "c8"}, "must be a list"),
        ({"target": "c8", "clips": ["c8"], "qeury": "q8"}, "qeury .* no such key"),
    ],
)
def test_a_faulty_group_is_named_by_its_line(store, tmp_path, line, message):
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        from_file(store, tmp_path / "g.jsonl", {"target": "c3", "clips": ["c3", "c4"]}, line)


def test_groups_of_another_split_are_refused(store, tmp_path):
    with pytest.raises(UserError, match="--split test"):
        from_file(store, tmp_path / "g.jsonl", {"target": "c4", "clips": ["c4", "c3"]})
