import json

import numpy as np
import pytest
from factories import random_features, write_store

from vog.cli import main
from vog.data.schema import Clip, Layout, Query, Role
from vog.data.stats import statistics
from vog.errors import UserError


@pytest.fixture
def store(tmp_path):
    layout = Layout({"name": "random"}, 1, 1, 1, 1)
    sentences = ["man throw ball", "man kick ball", *["$x^$ run"] * 20, "man throw stick"]
    sources = ["a", "b", *"c" * 20, "a"]  # the stick is no contrast to the ball of the same video
    clips = [Clip(f"c{i}", source, 9, 9) for i, source in enumerate(sources)]
    queries = []
    for clip, sentence in zip(clips, sentences, strict=True):
        pairs = zip(["ARG0", "V", "ARG1"], sentence.split(), strict=False)
        roles = [Role(name, [word], [word]) for name, word in pairs]
        if "man" in sentence:
            roles[0].boxes, roles[0].frames = [[0, 0, 1, 1]], [0]
        queries.append(Query(clip.id, clip.id, "train", sentence, roles))
    features = {clip.id: random_features(np.random.default_rng(0), layout) for clip in clips}
    return write_store(tmp_path / "store", layout, clips, queries, features)


def test_counts(store):
    found = statistics(store)
    assert found["splits"]["train"] == {"videos": 3, "clips": 23, "queries": 23, "queries_with_a_box": 3}
    assert found["roles"] == {"ARG0": 23, "V": 23, "ARG1": 3}
    assert found["groundable_roles"] == {"ARG0": 3}
    assert found["structures"] == {"ARG0-V": 20, "ARG0-V-ARG1": 3}
    assert found["top_lemmas"]["ARG1"] == {"ball": 2, "stick": 1}
    assert found["frequent_lemmas"] == {"V": 1, "ARG0": 1, "ARG1": 0, "ARG2": 0, "ARGM-LOC": 0}
    rates = {"V": pytest.approx(200 / 3), "ARG0": 0, "ARG1": 0, "ARG2": None, "ARGM-LOC": None}
    assert found["contrastive"] == rates
    with pytest.raises(UserError, match="no val queries"):
        statistics(store, "val")


def test_the_command_draws_a_new_file_only(store, tmp_path, capsys):
    command = ["data", "stats", store.url, "--figures", str(tmp_path / "a.svg"), "--json"]
    main(command)
    assert json.loads(capsys.readouterr().out)["roles_per_query"] == pytest.approx(49 / 23)
    assert "$x^$" in (tmp_path / "a.svg").read_text()
    with pytest.raises(SystemExit, match="2"):
        main(command)
