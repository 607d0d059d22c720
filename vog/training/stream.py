"""The plan's sampling, and if wanted its gather, as a Ray Data pipeline."""

from collections.abc import Iterator

import numpy as np
import ray
import ray.data

from vog.data.gather import proposal_count
from vog.data.plan import CHUNK_GROUPS, BatchPlan, Rows, group_size

BLOCK_BYTES = 64 << 20


def _sample(block: Rows, plan: ray.ObjectRef, epoch: int, first: int, steps: int) -> Rows:
    return ray.get(plan).sample(epoch, first + int(block["id"][0]) * steps, steps * len(block["id"]))


def _gather(rows: Rows, plan: ray.ObjectRef) -> Rows:
    return ray.get(plan).gather(rows)


def _steps_per_block(plan: BatchPlan, gathers: bool) -> int:
    config, layout = plan.config, plan.store.layout
    groups = CHUNK_GROUPS
    if gathers:
        frame = proposal_count(layout, config.data.proposals) * layout.proposal_width + layout.segment_width
        groups = min(groups, BLOCK_BYTES // (group_size(config) * layout.frames * frame * 2))
    return max(1, groups * plan.workers // config.train.batch)


def sample_with_ray(plan: BatchPlan, first_step: int, gathers: bool) -> Iterator[Rows]:
    """A data set per worker and epoch: Ray Train's own split would drop rows and lose their order."""
    shared, steps = ray.put(plan), _steps_per_block(plan, gathers)
    for epoch, first in plan.epochs(first_step):
        blocks = -(-(plan.epoch_steps - first) // steps)
        data = ray.data.range(blocks, override_num_blocks=blocks)
        data.context.execution_options.preserve_order = True
        data = data.map_batches(_sample, batch_size=None, fn_args=(shared, epoch, first, steps))  # type: ignore[arg-type]
        if gathers:
            data = data.map_batches(_gather, batch_size=None, fn_args=(shared,))  # type: ignore[arg-type]
        for rows in data.iter_batches(batch_size=steps * plan.config.train.batch // plan.workers):
            # Ray's arrays are read-only, and torch has no read-only tensors.
            yield {name: np.require(column, requirements="W") for name, column in rows.items()}
