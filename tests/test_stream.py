from factories import random_store

from vog.data.plan import BatchPlan
from vog.recipes import load_config
from vog.training.stream import BLOCK_BYTES, sample_with_ray


def test_streamed_blocks_are_sized_by_bytes(ray_cluster, tmp_path):
    store = random_store(tmp_path, 14, frames=10, proposals=100, proposal_width=2048)  # 16 MB a group
    plan = BatchPlan(load_config("demo", ["train.batch=1", "train.epochs=1"]), store)
    sizes = [rows["features"].nbytes for rows in sample_with_ray(plan, 0, gathers=True)]
    assert sum(sizes) == 9 * 16_384_000 and max(sizes) <= BLOCK_BYTES
