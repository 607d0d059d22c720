"""From a reading of a sentence, and any boxes on its words, to the graph that the model is given."""

from collections.abc import Sequence

from vog.data.graphs import MAX_THINGS, Edge, Graph, Node
from vog.errors import UserError
from vog.language.clauses import Clause, Mention, Reading, Span


def subject_of(clause: Clause) -> Span | None:
    named = [span for span in clause.spans if span.things]
    return next((span for span in named if span.role == "ARG0"), named[0] if named else None)


def thing_at(reading: Reading, start: int, end: int) -> int | None:
    """The thing that some words name: the first one that begins in them, or else that holds their end."""
    things = list(enumerate(reading.things))
    holding = [at for at, thing in things if thing.start < end <= thing.end and thing.start <= start]
    inside = [at for at, thing in things if thing.start < end and start < thing.end]
    return next(iter(holding or inside), None)


def make_graphs(reading: Reading, mentions: Sequence[Mention] = ()) -> list[Graph]:
    """One for each clause."""
    if len(reading.things) > MAX_THINGS:
        raise UserError(
            f"A sentence names {len(reading.things)} things; the limit is {MAX_THINGS}. Split it."
        )
    things = [
        Node(one.words.lower(), one.head.lower(), count=one.count, place=one.place or "", negated=one.negated)
        for one in reading.things
    ]
    edges = [
        Edge(thing.parent, at, thing.link, attached=True)
        for at, thing in enumerate(reading.things)
        if thing.parent is not None
    ]
    for clause in reading.clauses:
        subject = subject_of(clause)
        for span in clause.spans:
            for at in span.things:
                things[at].role = things[at].role or span.role
                if span is subject:
                    things[at].action = things[at].action or clause.verb
                elif subject:
                    before = span.text[: max(reading.things[span.things[0]].start - span.start, 0)]
                    words = " ".join([clause.verb, *before.lower().split()]).strip()
                    edges += [
                        Edge(first, at, words, attached=False) for first in subject.things if first != at
                    ]
    for mention in mentions:
        if (named := thing_at(reading, mention.start, mention.end)) is not None:
            things[named].boxes += mention.boxes
            things[named].frames += mention.frames
    return [Graph(things, edges, [list(span.things) for span in clause.spans]) for clause in reading.clauses]
