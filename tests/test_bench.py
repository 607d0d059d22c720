from types import SimpleNamespace

import numpy as np
import pytest
from modelling import TINY

from vog.bench import corpus, suite, timing


def test_the_corpus_has_asrls_shape(tmp_path):
    roles = corpus.make_store(str(tmp_path), corpus.BOXES_ONLY, 50, 4000).roles
    per_query = np.array([len(roles.names), len(roles.boxes), len(roles.word_codes)]) / 4000
    assert per_query == pytest.approx([3.45, 1.4, 8], rel=0.03)


def test_a_benchmark_runs_ours_and_the_baseline(monkeypatch):
    monkeypatch.setitem(suite._STORES, "gt5", (corpus.BOXES_ONLY, 20, 40))
    widths = [f"model.{key}={value}" for key, value in TINY["model"].items() if key.endswith("width")]
    result = suite.bench(["train-gt5"], widths, rounds=1)["train-gt5"]
    assert min(result["ours"], result["baseline"]) > 0 and 0 < result["matmul_share"] < 1


def test_a_round_counts_all_units_over_the_time_that_they_took(monkeypatch):
    clock = iter([0, 0, 0.6, 1.2, 1.25])
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(timing, "_work", lambda: 5, raising=False)
    assert timing._round() == 8
