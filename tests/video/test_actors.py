from unittest import mock

import pytest

from vog.video import actors


@pytest.mark.parametrize(
    ("present", "declared", "expected"),
    [
        ({"CPU": 3}, 0, (0, 3, 3)),
        ({"CPU": 32, "GPU": 2}, 0, (1, 2, 2)),
        ({}, 8, (1, 1, 8)),  # scaled to zero: the first actor makes the autoscaler add a node
        ({"CPU": 32, "GPU": 2}, 64, (1, 2, 10)),
    ],
)
def test_actors_ask_for_the_gpus_that_a_cluster_can_grow_to(monkeypatch, present, declared, expected):
    monkeypatch.setenv("VOG_MAX_GPUS", str(declared))
    monkeypatch.setattr("ray.cluster_resources", lambda: present)
    monkeypatch.setattr("ray.nodes", list)
    with mock.patch("ray.data.from_items") as items:
        actors.run_on_actors(dict, [{}] * 10, 1)
    asked = items.return_value.map_batches.call_args.kwargs
    assert (asked["num_gpus"], asked["compute"].initial_size, asked["compute"].max_size) == expected
