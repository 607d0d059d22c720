"""The stream of a plan's batches, read ahead and on the device."""

from collections.abc import Callable, Iterable, Iterator

from vog.data.batch import Batch
from vog.data.plan import CHUNK_GROUPS, BatchPlan, Rows
from vog.data.sampling import Groups
from vog.device import Device
from vog.run import Collate

Source = Callable[[BatchPlan, int], Iterable[Rows]]  # from a step on, in chunks of whole forward passes


def sample_here(plan: BatchPlan, first_step: int) -> Iterator[Rows]:
    steps = max(1, CHUNK_GROUPS // plan.config.train.batch)
    for epoch, first in plan.epochs(first_step):
        for start in range(first, plan.epoch_steps, steps):
            yield plan.sample(epoch, start, steps)


def batches(plan: BatchPlan, chunks: Iterable[Rows], collate: Collate, device: Device) -> Iterator[Batch]:
    def load(rows: Rows) -> Batch:
        if "features" not in rows:
            rows = plan.gather(rows, device.empty)
        return device.send(collate(Groups.of(rows), rows, rows["weight"]))

    parts = (
        {name: column[start : start + plan.part] for name, column in rows.items()}
        for rows in chunks
        for start in range(0, len(rows["queries"]), plan.part)
    )
    return device.read_ahead(load, parts)
