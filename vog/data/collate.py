"""Groups and their gathered features -> a Batch. Most of what `released` changes is here."""

from dataclasses import dataclass

import numpy as np
import torch

from vog.data.arrays import expand
from vog.data.batch import Batch
from vog.data.labels import RELEASED_ROLES, Labeller, shown_clips
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.strategies import is_joined, positions
from vog.data.vocabulary import role_ids, word_ids

RELEASED_WORDS = 20


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def pack_words(ids: np.ndarray, role_lengths: np.ndarray, released: bool, static: bool = False) -> dict:
    """The language fields of a Batch, from all its word ids in order and each role's length [B, K]."""
    stops = role_lengths.cumsum(1)  # [B, K]
    starts = np.cumsum(stops[:, -1]) - stops[:, -1]  # [B], in `ids`
    lengths = np.minimum(stops[:, -1], RELEASED_WORDS) if released else stops[:, -1]
    room = np.full_like(lengths, _round_up(lengths.max(), 4)) if static else lengths

    order = np.argsort(-room, kind="stable")
    step, rank = np.nonzero(np.arange(room.max())[:, None] < room[order])
    query = order[rank]  # [W]
    place = np.zeros((len(lengths), room.max()), np.int64)  # [B, longest], in the packed words
    place[query, step] = np.arange(len(query))
    last = lengths[query] - 1

    rows = np.arange(len(lengths))
    spans = np.stack([stops - role_lengths, stops - 1], -1).clip(0, lengths[:, None, None] - 1)
    present = role_lengths > 0
    return {
        # Padding follows the words in both directions, so it reaches no state that is used.
        "words": ids[starts[query] + np.minimum(step, last)],
        "steps": tuple(np.bincount(step).tolist()),
        "mirror": place[query, np.where(step <= last, last - step, step)],
        "ends": np.stack([place[:, 0], place[rows, lengths - 1]], -1),
        "spans": place[rows[:, None, None], spans],
        "role_present": present,
        "role_keys": present | released,
    }


def to_batch(fields: dict) -> Batch:
    tensors: dict = {name: torch.from_numpy(x) for name, x in fields.items() if isinstance(x, np.ndarray)}
    return Batch(**fields | tensors)


@dataclass
class Collator:
    store: Store
    vocabulary: list[str]
    strategy: str
    released: bool
    static: bool = False  # pad to a few shapes, for CUDA graphs
    with_texts: bool = False

    def __post_init__(self) -> None:
        roles = self.store.roles
        self._ids = word_ids(self.vocabulary, roles.word_list, self.released)[roles.word_codes]
        self._names = role_ids(roles.names)
        self._lengths = np.diff(roles.word_offsets)
        self._groundable = np.diff(roles.box_offsets) > 0
        self._texts = self.store.texts if self.with_texts else None
        self._labeller = Labeller(self.store, self.strategy, self.released)

    def __call__(
        self, groups: Groups, visual: dict[str, np.ndarray], weight: np.ndarray | None = None
    ) -> Batch:
        """With each group's loss `weight` [B], the batch is for training and has labels."""
        clips = shown_clips(groups.clips, self.released)
        placed = positions(visual["boxes"], self.store.clip_sizes[clips], self.strategy)
        if self.released:
            # The authors do not mask padding: it is zeros in a clip's first frame.
            placed[..., 4] = np.where(visual["valid"], placed[..., 4], placed[:, :, :1, :, 4])
        visual = visual | {"valid": visual["valid"] | self.released}

        roles = self._role_slots(groups.queries)  # [B, K]
        present = roles >= 0
        _, words = expand(self.store.roles.word_offsets, roles[present])
        query, slot = np.nonzero(self._scored(roles, training=weight is not None))
        fields = {
            "strategy": self.strategy,
            "features": visual["features"],
            "segments": visual["segments"],
            "positions": placed,
            "valid": None if visual["valid"].all() and not self.static else visual["valid"],
            "role_names": self._names[roles],
            **pack_words(self._ids[words], self._lengths[roles] * present, self.released, self.static),
        }
        if self._texts:
            fields |= self._texts.fields(groups.queries, roles)
        real = len(query)
        rows = max(1, _round_up(real, max(2, len(clips) // 4)) if self.static else real)
        fields["scored"] = scored = np.zeros((2, rows), np.int64)
        scored[:, :real] = query, slot
        if weight is not None:
            fields |= self._labeller(groups, visual, weight, scored[0], roles[tuple(scored)], real)
        return to_batch(fields)

    def _role_slots(self, queries: np.ndarray) -> np.ndarray:
        """Each slot's row in the store's roles [B, K], or -1."""
        first, stop = self.store.roles.offsets[queries], self.store.roles.offsets[queries + 1]
        slots = (stop - first).max()
        if self.released or self.static:
            slots = RELEASED_ROLES if self.released else _round_up(slots, RELEASED_ROLES)
        roles = first[:, None] + np.arange(slots)
        return np.where(roles < stop[:, None], roles, -1)

    def _scored(self, roles: np.ndarray, training: bool) -> np.ndarray:
        if self.released and training and not is_joined(self.strategy):
            return np.ones(roles.shape, bool)  # the authors train even empty slots towards 0
        if self.strategy == "sep" and not training:
            return roles >= 0  # roles without a box vote on the clip too
        return (roles >= 0) & self._groundable[roles]
