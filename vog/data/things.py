"""Groups and their gathered features -> a batch of things, which the relations model reads.

Beside the axes of model/grounder.py: T things, N pairs of things, and E the width of the detector's text.
Things and pairs are flat over the batch, so none of them is padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from vog.data.arrays import expand
from vog.data.batch import Tensors
from vog.data.boxes import iou
from vog.data.graphs import TABLE, Graph, from_table
from vog.data.sampling import Groups
from vog.data.schema import Query
from vog.data.store import Store
from vog.data.texts import Embeddings, clause_texts

ROLES = ("", "ARG0", "ARG1", "ARG2", "ARGM-LOC")
TRAITS = len(ROLES) + 6
# What the second thing of a pair is to the first.
ITSELF, UNRELATED, NAMESAKE, PART, WHOLE, OBJECT, SUBJECT = range(KINDS := 7)
LACKED, UNHEARD = KINDS, KINDS + 1  # pairs with a thing that is said to be absent, which no layer is told of
SIDES = {"left": (-1, 0, 0), "right": (1, 0, 0), "top": (0, -1, 0), "bottom": (0, 1, 0), "middle": (0, 0, 1)}


@dataclass
class ThingBatch(Tensors):
    strategy: str

    features: Tensor  # [B, C, F, P, D]
    segments: Tensor  # [B, C, F, S]
    boxes: Tensor  # [B, C, F, P, 4] as shares of the picture's sides
    aspects: Tensor  # [B, C] width over height
    valid: Tensor  # [B, C, F, P]

    clauses: Tensor  # [B, 3, S] each query's clause, its whole sentence, and its verb; zeros for none
    lengths: Tensor  # [B] the words of that sentence; 0 if it only names a thing
    subjects: Tensor  # [B] the first thing of that clause
    owners: Tensor  # [2, T] each thing's query, and its place among that query's things
    named: Tensor  # [T, 2, E] the detector's embeddings of its words and of its noun
    described: Tensor  # [T, 2, S] the encoder's, of its words and of its action; zeros for no action
    traits: Tensor  # [T, TRAITS]
    sides: Tensor  # [T, 3] how far it is said to be to the right, down and in the middle

    pairs: Tensor  # [3, N] the first thing, the second, and their kind
    links: Tensor  # [N, E] the words that join them; zeros for none

    scored: Tensor  # [2, R] the query and the slot of each role that needs logits
    pointers: Tensor  # [R, T] which things each of those roles points at

    overlaps: Tensor | None = None  # [T, C, F, P] IoU with the thing's nearest box
    known: Tensor | None = None  # [T, C, F] the frames in which it is known where the thing is, or is not
    present: Tensor | None = None  # [T, C] 1 in its own clip, 0 in one that lacks its noun, else NaN
    weights: Tensor | None = None  # [T]; over all parts of a step, they make the step's loss


def sentence_length(query: Query, graph: Graph) -> int:
    """0 for a phrase that only names a thing, such as "a man in a hat", and says nothing of the scene."""
    is_name = len(graph.things) <= 2 and not any(role.name == "V" for role in query.roles)
    return 0 if is_name else len(query.sentence.split())


def _traits(graph: Graph, at: int) -> list[float]:
    thing = graph.things[at]
    is_part = any(edge.attached and edge.second == at for edge in graph.edges)
    counts = thing.count is None, (thing.count or 0) > 1
    depths = thing.place == "foreground", thing.place == "background"
    return [*(thing.role == role for role in ROLES), *counts, *depths, is_part, at == 0]


def _pairs(graph: Graph) -> list[tuple[int, int, int, str]]:
    """Every ordered pair of things, with its kind and the words that join it."""
    stated = {}
    for edge in reversed(graph.edges):
        forth, back = (PART, WHOLE) if edge.attached else (OBJECT, SUBJECT)
        stated[edge.first, edge.second], stated[edge.second, edge.first] = (
            (forth, edge.words),
            (back, edge.words),
        )
    pairs = []
    for i, first in enumerate(graph.things):
        for j, second in enumerate(graph.things):
            unstated = NAMESAKE if first.noun == second.noun else UNRELATED
            kind, words = (ITSELF, "") if i == j else stated.get((i, j), (unstated, ""))
            if i != j and (first.negated or second.negated):
                kind = LACKED if second.negated and kind in (PART, OBJECT) else UNHEARD
            pairs.append((i, j, kind, words))
    return pairs


class _Vectors:
    """The embeddings of one kind of text, in a matrix whose row 0 is zeros."""

    def __init__(self, embeddings: Embeddings, kind: str) -> None:
        texts = [text for own, text in embeddings if own == kind and text]
        self.rows = {text: row for row, text in enumerate(["", *texts])}
        vectors = [embeddings[kind, text] for text in texts]
        self.matrix = np.stack([np.zeros_like(vectors[0]), *vectors])

    def find(self, texts: Sequence[str]) -> list[int]:
        return [self.rows[text] for text in texts]


class ThingCollator:
    """Each of the `queries` has a graph and a clip. `sizes` [clips, 2] are in pixels."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        queries: Sequence[Query],
        clips: np.ndarray,
        embeddings: Embeddings,
        sizes: np.ndarray,
        strategy: str,
    ) -> None:
        self.graphs, self.sizes, self.strategy = graphs, sizes, strategy
        self.detector, self.encoder = _Vectors(embeddings, "noun"), _Vectors(embeddings, "clause")
        self.clauses = np.array([self.encoder.find(clause_texts(query)) for query in queries])
        self.lengths = np.array(list(map(sentence_length, queries, graphs, strict=True)), np.float32)
        self.subjects = np.array([next(iter(graph.claimed), 0) for graph in graphs])

        self.offsets = np.cumsum([0, *(len(graph.things) for graph in graphs)])
        things = [thing for graph in graphs for thing in graph.things]
        self.named = np.array([self.detector.find((thing.words, thing.noun)) for thing in things])
        self.described = np.array([self.encoder.find((thing.words, thing.action)) for thing in things])
        self.sides = np.array([SIDES.get(thing.place, (0, 0, 0)) for thing in things], np.float32)
        self.traits = np.array(
            [_traits(one, at) for one in graphs for at in range(len(one.things))], np.float32
        )

        self.negated = np.array([thing.negated for thing in things])
        self.mentions = np.unique(self._mention(np.repeat(clips, np.diff(self.offsets)), self.named[:, 1]))

        self.pair_offsets = np.r_[0, np.cumsum(np.diff(self.offsets) ** 2)]
        rows = self.detector.rows
        self.pairs = np.array([(*pair, rows[words]) for graph in graphs for *pair, words in _pairs(graph)])

        self.box_offsets = np.cumsum([0, *(len(thing.boxes) for thing in things)])
        self.boxes = np.array([box for thing in things for box in thing.boxes], np.float32).reshape(-1, 4)
        self.frames = np.array([frame for thing in things for frame in thing.frames], np.int64)

    @classmethod
    def of(cls, store: Store, strategy: str) -> Self:
        graphs, queries = from_table(store.table(TABLE)), store.all_queries()
        own = [graphs[query.id] for query in queries]
        return cls(own, queries, store.query_clips, store.embeddings(), store.clip_sizes, strategy)

    def __call__(
        self, groups: Groups, visual: dict[str, np.ndarray], weight: np.ndarray | None = None
    ) -> ThingBatch:
        """With each group's loss `weight` [B], the batch is for training and has labels."""
        query, things = expand(self.offsets, groups.queries)  # [T]
        starts = query.searchsorted(np.arange(len(groups)))  # [B] among the T
        asker, pairs = expand(self.pair_offsets, groups.queries)
        first, second, kind, link = self.pairs[pairs].T
        roles = [
            (at, slot, meant)
            for at, row in enumerate(groups.queries)
            for slot, meant in enumerate(self.graphs[row].roles)
            if meant
        ]
        pointers = np.zeros((len(roles), len(things)), bool)
        for pointer, (at, _, meant) in zip(pointers, roles, strict=True):
            pointer[starts[at] + meant] = True
        sizes = self.sizes[groups.clips]  # [B, C, 2]
        fields = {
            **{name: visual[name] for name in ("features", "segments", "valid")},
            "boxes": visual["boxes"] / np.tile(sizes, 2)[:, :, None, None],
            "aspects": sizes[..., 0] / sizes[..., 1],
            "clauses": self.encoder.matrix[self.clauses[groups.queries]],
            "lengths": self.lengths[groups.queries],
            "subjects": starts + self.subjects[groups.queries],
            "owners": np.stack([query, np.arange(len(things)) - starts[query]]),
            "named": self.detector.matrix[self.named[things]],
            "described": self.encoder.matrix[self.described[things]],
            **{name: getattr(self, name)[things] for name in ("traits", "sides")},
            "pairs": np.stack([starts[asker] + first, starts[asker] + second, kind]),
            "links": self.detector.matrix[link],
            "scored": np.array([role[:2] for role in roles], np.int64).reshape(-1, 2).T,
            "pointers": pointers,
        }
        if weight is not None:
            fields |= self._labels(groups, visual["boxes"], weight, query, things)
        return ThingBatch(self.strategy, **{name: torch.from_numpy(x) for name, x in fields.items()})

    def _mention(self, clips: np.ndarray, nouns: np.ndarray) -> np.ndarray:
        return clips * len(self.detector.rows) + nouns

    def _labels(
        self, groups: Groups, proposals: np.ndarray, weight: np.ndarray, query: np.ndarray, things: np.ndarray
    ) -> dict[str, np.ndarray]:
        thing, box = expand(self.box_offsets, things)  # [boxes]
        clip, frame = groups.target[query[thing]], self.frames[box]
        overlaps = np.zeros((len(things), *proposals.shape[1:-1]), np.float32)
        found = iou(proposals[query[thing], clip, frame], self.boxes[box, None])  # [boxes, P]
        np.maximum.at(overlaps, (thing, clip, frame), found)
        # The thing may well be in its own clip's other frames, so only the other clips are all negatives.
        own = np.arange(groups.clips.shape[1]) == groups.target[query, None]  # [T, C]
        others = (groups.clips[query] >= 0) & ~own
        boxed = np.bincount(thing, minlength=len(things)) > 0
        known = np.repeat((others & boxed[:, None])[..., None], proposals.shape[2], 2)
        known[thing, clip, frame] = True

        asked = self._mention(groups.clips[query], self.named[things, 1:])
        named = self.mentions.take(self.mentions.searchsorted(asked), mode="clip") == asked
        present = np.where((own & ~self.negated[things, None]) | (others & ~named), own, np.nan)
        labels = {"overlaps": overlaps, "present": present, "weights": weight[query]}
        return {name: x.astype(np.float32) for name, x in labels.items()} | {"known": known}
