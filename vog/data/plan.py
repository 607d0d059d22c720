"""Which groups each worker trains on at each step. Ray Data's tasks import this, so it needs no torch.

All of it follows from (seed, epoch, step), so a run can resume anywhere, with any number of workers.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from vog.config import Config
from vog.data.gather import gather
from vog.data.released import conventions_of
from vog.data.sampling import Sampler
from vog.data.store import Store
from vog.errors import UserError

Rows = dict[str, np.ndarray]  # a row per group: queries, clips, target and weight; later its features too
CHUNK_GROUPS = 4096  # sampled at a time


def group_size(config: Config) -> int:
    return 1 if config.data.strategy == "svsq" else config.data.clips


def check_plan(config: Config, store: Store, workers: int) -> None:
    batch, parts = config.train.batch, workers * config.train.accumulate
    if batch % parts:
        raise UserError(
            f"train.batch={batch} cannot be shared evenly among {workers} workers x "
            f"train.accumulate={config.train.accumulate}. Make it a multiple of {parts}."
        )
    videos = len(np.unique(store.clip_sources[store.query_clips[store.rows("train")]]))
    if videos < group_size(config):
        raise UserError(
            f"Training needs boxes in at least {group_size(config)} training videos, and {store.url} has "
            f"{videos}. Add videos{', or lower data.clips' if videos else ''}."
        )


@lru_cache(2)
def _order(queries: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(queries)


class BatchPlan:
    def __init__(self, config: Config, store: Store, rank: int = 0, workers: int = 1) -> None:
        self.config, self.store, self.rank, self.workers = config, store, rank, workers
        self.queries, self.conventions = store.rows("train"), conventions_of(config)
        self.sampler = Sampler(store, ("train",))
        self.epoch_steps = -(-len(self.queries) // config.train.batch)
        self.steps = self.epoch_steps * config.train.epochs
        self.part = config.train.batch // (workers * config.train.accumulate)  # groups in a forward pass
        self.work = np.diff(np.r_[0, np.cumsum(np.diff(store.roles.box_offsets) > 0)][store.roles.offsets])

    def epochs(self, first_step: int) -> Iterator[tuple[int, int]]:
        """Each epoch that is left, and the step within it at which to start."""
        for epoch in range(first_step // self.epoch_steps, self.config.train.epochs):
            yield epoch, max(0, first_step - epoch * self.epoch_steps)

    def sample(self, epoch: int, start: int, steps: int) -> Rows:
        """This worker's groups for some steps of an epoch. Weightless repeats fill the last step."""
        config, batch = self.config, self.config.train.batch
        places = np.arange(start * batch, min(start + steps, self.epoch_steps) * batch).reshape(-1, batch)
        queries = self.queries[
            _order(len(self.queries), config.seed, epoch).take(places.ravel(), mode="wrap")
        ]
        groups = self.sampler.draw(queries, group_size(config), config.data.sampling, config.seed, epoch)
        real = places < len(self.queries)
        weight = self.conventions.group_weights(self.store, groups, real, config.data.strategy)
        ours = self._share(queries.reshape(places.shape))
        return vars(groups[ours]) | {"weight": weight.ravel()[ours]}

    def _share(self, queries: np.ndarray) -> np.ndarray:
        """This worker's flat places among queries [steps, batch].

        All wait for the slowest, and work grows with the roles to score. So each step's queries are sorted by
        those, and dealt there and back.
        """
        places = np.arange(queries.size).reshape(queries.shape)
        order = np.take_along_axis(places, np.argsort(self.work[queries], kind="stable"), 1)
        rounds = order.reshape(len(order), -1, self.workers)
        rounds[:, 1::2] = rounds[:, 1::2, ::-1]
        return np.sort(rounds[..., self.rank], None)

    def gather(self, rows: Rows, empty: Callable = np.empty) -> Rows:
        clips = self.conventions.shown_clips(rows["clips"])
        return rows | gather(self.store, clips, self.config.data.proposals, empty)
