"""A query's sentence as a graph: its things, and the relations that its words state between them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import pyarrow as pa

from vog.data.schema import Query

TABLE = "things"
MAX_THINGS = 32  # of a sentence
PLACES = ("", "left", "right", "middle", "top", "bottom", "foreground", "background")


@dataclass
class Node:
    """A thing: a base noun phrase. Texts are in lower case."""

    words: str  # "red hat"
    noun: str  # "hat"
    role: str = ""  # the first that it heads
    action: str = ""  # the first verb that it is the subject of
    count: int | None = 1  # None for a plural without a number
    place: str = ""  # where in the picture it is said to be
    negated: bool = False  # "without glasses"
    boxes: list[list[float]] = field(default_factory=list)
    frames: list[int] = field(default_factory=list)  # one per box, counted in sampled frames


@dataclass
class Edge:
    first: int
    second: int
    words: str  # "in" for "a man in a hat", "sit on" for "a man sits on a bench"
    attached: bool  # the second describes the first. Otherwise the first is the subject of their clause


@dataclass
class Graph:
    """The queries of one sentence have the same things and edges."""

    things: list[Node]
    edges: list[Edge]
    roles: list[list[int]]  # the things that each of the query's roles points at

    @property
    def claimed(self) -> list[int]:
        """The things that must be there for the query to be true: its roles', and what describes those."""
        claimed = [thing for things in self.roles for thing in things]
        for thing in claimed:
            parts = (edge.second for edge in self.edges if edge.attached and edge.first == thing)
            claimed += [part for part in parts if part not in claimed]
        return [thing for thing in dict.fromkeys(claimed) if not self.things[thing].negated]

    def texts(self) -> list[tuple[str, str]]:
        """What is embedded of it, by kind."""
        for_detector = [text for thing in self.things for text in (thing.words, thing.noun)]
        for_encoder = [text for thing in self.things for text in (thing.words, thing.action) if text]
        for_detector += [edge.words for edge in self.edges]
        return [*(("noun", text) for text in for_detector), *(("clause", text) for text in for_encoder)]


_TEXT, _NUMBER, _FLAG = pa.string(), pa.int32(), pa.bool_()
_NODE = {"words": _TEXT, "noun": _TEXT, "role": _TEXT, "action": _TEXT, "count": _NUMBER, "place": _TEXT}
_NODE |= {"negated": _FLAG, "boxes": pa.list_(pa.list_(pa.float32(), 4)), "frames": pa.list_(_NUMBER)}
SCHEMA = pa.schema(
    {
        "query": _TEXT,
        "clip": _TEXT,
        "things": pa.list_(pa.struct(_NODE)),
        "edges": pa.list_(
            pa.struct({"first": _NUMBER, "second": _NUMBER, "words": _TEXT, "attached": _FLAG})
        ),
        "roles": pa.list_(pa.list_(_NUMBER)),
    }
)


def to_table(queries: Sequence[Query], graphs: dict[str, Graph]) -> pa.Table:
    rows = [{"query": query.id, "clip": query.clip} | asdict(graphs[query.id]) for query in queries]
    return pa.Table.from_pylist(rows, SCHEMA)


def from_table(table: pa.Table) -> dict[str, Graph]:
    """By query id."""
    return {
        row["query"]: Graph(
            [Node(**thing) for thing in row["things"]], [Edge(**edge) for edge in row["edges"]], row["roles"]
        )
        for row in table.to_pylist()
    }
