"""Groups and their gathered features -> a Batch."""

from dataclasses import dataclass

import numpy as np
import torch

from vog.data.arrays import expand, round_up
from vog.data.batch import Batch
from vog.data.conventions import Conventions
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.strategies import positions
from vog.data.targets import Targets
from vog.data.vocabulary import role_ids


def pack_words(ids: np.ndarray, role_lengths: np.ndarray, most_words: int | None, static: bool) -> dict:
    """The language fields of a Batch, from all its word ids in order and each role's length [B, K]."""
    stops = role_lengths.cumsum(1)  # [B, K]
    starts = np.cumsum(stops[:, -1]) - stops[:, -1]  # [B], in `ids`
    lengths = stops[:, -1].clip(0, most_words)
    room = np.full_like(lengths, round_up(lengths.max(), 4)) if static else lengths

    order = np.argsort(-room, kind="stable")
    step, rank = np.nonzero(np.arange(room.max())[:, None] < room[order])
    query = order[rank]  # [W]
    place = np.zeros((len(lengths), room.max()), np.int64)  # [B, longest], in the packed words
    place[query, step] = np.arange(len(query))
    last = lengths[query] - 1

    rows = np.arange(len(lengths))
    spans = np.stack([stops - role_lengths, stops - 1], -1).clip(0, lengths[:, None, None] - 1)
    return {
        # Padding follows the words in both directions, so it reaches no state that is used.
        "words": ids[starts[query] + np.minimum(step, last)],
        "steps": tuple(np.bincount(step).tolist()),
        "mirror": place[query, np.where(step <= last, last - step, step)],
        "ends": np.stack([place[:, 0], place[rows, lengths - 1]], -1),
        "spans": place[rows[:, None, None], spans],
    }


def to_batch(fields: dict) -> Batch:
    tensors: dict = {name: torch.from_numpy(x) for name, x in fields.items() if isinstance(x, np.ndarray)}
    return Batch(**fields | tensors)


@dataclass
class Collator:
    store: Store
    vocabulary: list[str]
    strategy: str
    conventions: Conventions
    static: bool = False  # pad to a few shapes, for CUDA graphs
    with_texts: bool = False

    def __post_init__(self) -> None:
        roles = self.store.roles
        ids = {word: index for index, word in enumerate(self.vocabulary)}
        known = [ids.get(self.conventions.spelling(word), 0) for word in roles.word_list]
        self._ids = np.array(known, np.int64)[roles.word_codes]
        self._names = role_ids(roles.names)
        self._lengths = np.diff(roles.word_offsets)
        self._groundable = np.diff(roles.box_offsets) > 0
        self._texts = self.store.texts if self.with_texts else None
        self._targets = Targets(self.store, self.strategy, self.conventions)

    def __call__(
        self, groups: Groups, visual: dict[str, np.ndarray], weight: np.ndarray | None = None
    ) -> Batch:
        """With each group's loss `weight` [B], the batch is for training and has labels."""
        conventions = self.conventions
        clips = conventions.shown_clips(groups.clips)
        placed = positions(visual["boxes"], self.store.clip_sizes[clips], self.strategy)
        placed = conventions.padded_positions(placed, visual["valid"])
        visual = visual | {"valid": visual["valid"] | (not conventions.masks_padding)}

        roles = self._role_slots(groups.queries)  # [B, K]
        present = roles >= 0
        lengths = self._lengths[roles] * present
        _, words = expand(self.store.roles.word_offsets, roles[present])
        query, slot = np.nonzero(self._scored(roles, training=weight is not None))
        fields = {
            "strategy": self.strategy,
            "features": visual["features"],
            "segments": visual["segments"],
            "positions": placed,
            "valid": None if visual["valid"].all() and not self.static else visual["valid"],
            "role_names": self._names[roles],
            "role_present": lengths > 0,
            "role_keys": (lengths > 0) | (not conventions.masks_padding),
            **pack_words(self._ids[words], lengths, conventions.most_words, self.static),
        }
        if self._texts:
            fields |= self._texts.fields(groups.queries, roles)
        real = len(query)
        rows = max(1, round_up(real, max(2, len(clips) // 4)) if self.static else real)
        fields["scored"] = scored = np.zeros((2, rows), np.int64)
        scored[:, :real] = query, slot
        if weight is not None:
            fields |= self._targets(groups, visual, weight, scored[0], roles[tuple(scored)], real)
        return to_batch(fields)

    def _role_slots(self, queries: np.ndarray) -> np.ndarray:
        """Each slot's row in the store's roles [B, K], or -1."""
        first, stop = self.store.roles.offsets[queries], self.store.roles.offsets[queries + 1]
        roles = first[:, None] + np.arange(self.conventions.slots((stop - first).max(), self.static))
        return np.where(roles < stop[:, None], roles, -1)

    def _scored(self, roles: np.ndarray, training: bool) -> np.ndarray:
        groundable = (roles >= 0) & self._groundable[roles]
        if training:
            return self.conventions.trained_slots(groundable, self.strategy)
        return (
            roles >= 0 if self.strategy == "sep" else groundable
        )  # roles without a box vote on the clip too
