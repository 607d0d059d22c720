"""Sentences, read and embedded once, in the form of a store: so that `vog eval`'s collator can batch them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import pyarrow as pa

from vog.data import graphs, texts
from vog.data.schema import Clip, Layout, Query
from vog.data.store import CLIP_SCHEMA, CLIPS, QUERIES, QUERY_SCHEMA, TEXTS, Store
from vog.language.clauses import Clause, Reading, Span, Thing, make_roles
from vog.language.graphs import make_graphs

# Not manner, time or purpose: "in slow motion" has a noun, but no box.
OBJECT_ROLES = re.compile(r"ARG[0-5A]|ARGM-(LOC|DIR|GOL|COM)")


def is_groundable(span: Span) -> bool:
    instrument = span.role == "ARGM-MNR" and span.words[0].lower() == "with"
    return bool(span.things and (instrument or OBJECT_ROLES.fullmatch(span.role)))


class _StoreInMemory(Store):
    def __init__(self, layout: Layout, tables: dict[str, pa.Table]) -> None:
        self.url, self.layout, self._tables, self._held = "the question", layout, {}, tables
        self.files = {name: {} for name in tables}

    def _table(self, name: str) -> pa.Table:
        return self._held[name]


@dataclass
class Asked:
    """One clause."""

    sentence: str
    clause: Clause
    query: Query
    graph: graphs.Graph
    first: int  # the place of its sentence's first thing among the question's


@dataclass
class Question:
    things: list[tuple[str, Thing]]  # of all sentences, each with its sentence
    clauses: list[Asked]
    embeddings: texts.Embeddings

    @classmethod
    def of(
        cls, readings: Sequence[Reading], embed: Callable[[list[tuple[str, str]]], texts.Embeddings]
    ) -> Self:
        things: list[tuple[str, Thing]] = []
        clauses: list[Asked] = []
        for reading in readings:
            parts = reading.clauses, make_roles(reading.clauses)[0], make_graphs(reading)
            for clause, roles, graph in zip(*parts, strict=True):
                for role, span in zip(roles, clause.spans, strict=True):
                    if is_groundable(span):  # a store's role is scored if it has a box
                        role.boxes, role.frames = [[0, 0, 1, 1]], [0]
                query = Query(str(len(clauses)), "0", "test", reading.text, roles)
                clauses.append(Asked(reading.text, clause, query, graph, len(things)))
            things += [(reading.text, thing) for thing in reading.things]
        wanted = {key for one in clauses for key in (*texts.texts_of(one.query), *one.graph.texts())}
        return cls(things, clauses, embed(sorted(wanted)))

    def noun(self, thing: int) -> tuple[str, str]:
        """Its key among the embeddings."""
        return "noun", self.things[thing][1].head.lower()

    def store(self, layout: Layout, sizes: Sequence[tuple[int, int]]) -> Store:
        """Its clauses as queries, and a clip of each width and height, which has no features."""
        queries = [one.query for one in self.clauses]
        tables = {
            CLIPS: pa.Table.from_pylist(
                [asdict(Clip(str(n), "", *size)) for n, size in enumerate(sizes)], CLIP_SCHEMA
            ),
            QUERIES: pa.Table.from_pylist(list(map(asdict, queries)), QUERY_SCHEMA),
            TEXTS: texts.to_table(self.embeddings),
            f"{graphs.TABLE}.parquet": graphs.to_table(
                queries, {one.query.id: one.graph for one in self.clauses}
            ),
        }
        return _StoreInMemory(layout, tables)
