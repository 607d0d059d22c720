import pytest

from vog.errors import UserError
from vog.resources import plan, plan_workers

HEAD, GPU_NODE = {"CPU": 2}, {"CPU": 8, "GPU": 4}


def test_a_private_ray_shares_its_cores_and_keeps_one_for_ray_data(ray_cluster):
    assert plan(2, [HEAD], private=True) == {"CPU": 0.5}
    assert plan_workers(3).resources_per_worker == {"CPU": 1}
    assert plan_workers(4).resources_per_worker == {"CPU": 0.5}
    with pytest.raises(UserError, match="room for 12"):
        plan_workers(13)


@pytest.mark.parametrize(
    ("workers", "nodes", "max_gpus", "message"),
    [
        (0, [HEAD], 0, "at least 1"),
        (2, [HEAD], 0, "1 CPU for Ray Data.*room for 1"),
        (5, [HEAD, GPU_NODE], 0, "4 GPUs.*room for 4"),
        (3, [{"CPU": 64}, {"CPU": 2, "GPU": 4}], 0, "room for 2"),
        (9, [HEAD], 8, "can grow to VOG_MAX_GPUS=8"),
    ],
)
def test_a_plan_that_can_never_fit_is_refused(workers, nodes, max_gpus, message):
    with pytest.raises(UserError, match=message):
        plan(workers, nodes, max_gpus=max_gpus)


@pytest.mark.parametrize(
    ("nodes", "growth"), [([HEAD], {"max_gpus": 8}), ([GPU_NODE], {"autoscaling": True})]
)
def test_an_autoscaling_cluster_says_what_it_waits_for(nodes, growth, capsys):
    assert plan(8, [HEAD, GPU_NODE, GPU_NODE], **growth) == {"CPU": 1, "GPU": 1}
    assert not capsys.readouterr().err
    assert plan(8, nodes, **growth) == {"CPU": 1, "GPU": 1}
    assert (
        "Waiting for the autoscaler to add nodes: --workers 8 needs 1 CPU and 1 GPU"
        in capsys.readouterr().err
    )
