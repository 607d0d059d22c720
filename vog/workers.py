"""The processes that share a training run or an evaluation. Alone, a process is a group of one."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist


@dataclass
class WorkerGroup:
    rank: int = 0
    size: int = 1
    group: Any = None
    _ballot: tuple[torch.Tensor, Any] | None = None  # flags on their way, and the exchange that carries them

    @classmethod
    def join(cls) -> Self:
        """The members of torch's process group. They talk over gloo, which never waits for a GPU."""
        size = dist.get_world_size()
        return cls(dist.get_rank(), size, dist.new_group(backend="gloo") if size > 1 else None)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def total(self, values: list[float]) -> list[float]:
        if self.size == 1:
            return values
        summed = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(summed, group=self.group)
        return summed.tolist()

    def agree(self, flags: list[bool]) -> list[int]:
        """How many members raised each flag. With several, the answer comes a call late, so nobody waits.

        Keep a flag raised until it is answered.
        """
        if self.size == 1:
            return list(map(int, flags))
        if self._ballot:
            (counts, exchange), self._ballot = self._ballot, None
            exchange.wait()
            if counts.any():
                return counts.tolist()
        counts = torch.tensor(flags, dtype=torch.int64)
        self._ballot = counts, dist.all_reduce(counts, group=self.group, async_op=True)
        return [0] * len(flags)

    def collect[Item](self, item: Item) -> list[Item]:
        """Every member's item, by rank."""
        items = [item] * self.size
        if self.size > 1:
            dist.all_gather_object(items, item, group=self.group)
        return items
