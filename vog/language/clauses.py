"""What a labeller returns, and how boxes and lemmas reach its roles. Positions count characters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from vog.data.schema import MAIN_ROLES, Role
from vog.errors import UserError
from vog.language.words import STRAIGHT_QUOTES


@dataclass(frozen=True)
class Thing:
    """A base noun phrase: "a man" and "a red hat" in "a man in a red hat"."""

    text: str  # sentence[start:end]
    start: int
    end: int
    words: str  # what to look for: the text without its determiner, or "man" for a lone "he"
    head: str  # the lemma of its noun: "man" for "a group of men"
    count: int | None = 1  # None for a plural without a number
    parent: int | None = None  # the thing that it is attached to or belongs to
    link: str = ""  # the words that join it to its parent: "in", "next to", "wearing", "'s", "his"
    negated: bool = False  # said to be absent: "without glasses"
    place: str | None = None  # in the picture: left, right, middle, top, bottom, foreground or background


@dataclass(frozen=True)
class Span:
    role: str
    start: int
    end: int
    text: str  # sentence[start:end]
    words: tuple[str, ...]
    head: str  # the lemma of its head noun; empty for a verb, an adverb or a clause
    head_start: int  # where that noun is
    things: tuple[int, ...] = ()  # what it points at, as places in the reading's things


@dataclass(frozen=True)
class Clause:
    """One verb and its roles, in sentence order."""

    verb: str  # its lemma; empty for a bare noun phrase, which has no V span
    spans: tuple[Span, ...]
    fallback: bool = False  # the paper would drop it, but the sentence has nothing better

    def to_json(self) -> dict:
        verb = next((span.text for span in self.spans if span.role == "V"), "")
        roles = [{"role": s.role, "text": s.text, "start": s.start, "end": s.end} for s in self.spans]
        return {"verb": verb, "lemma": self.verb, "roles": roles}

    def __str__(self) -> str:
        return " ".join(f"[{span.role}: {span.text}]" for span in self.spans)


@dataclass(frozen=True)
class Reading:
    """All that a labeller finds in a sentence."""

    text: str
    things: tuple[Thing, ...]
    clauses: tuple[Clause, ...]  # at least one


@dataclass
class Mention:
    """Words of a sentence that name an object, with that object's boxes."""

    start: int
    end: int
    boxes: list[list[float]] = field(default_factory=list)
    frames: list[int] = field(default_factory=list)  # one per box
    classes: list[str] = field(default_factory=list)


def find_phrase(sentence: str, phrase: str) -> tuple[int, int]:
    """Where the phrase first occurs as whole words, whatever its case, spacing and kind of quotes."""
    words = r"\s+".join(map(re.escape, phrase.translate(STRAIGHT_QUOTES).split()))
    match = re.search(rf"(?<!\w){words}(?!\w)", sentence.translate(STRAIGHT_QUOTES), re.IGNORECASE)
    if not words or not match:
        raise UserError(f"The phrase {phrase!r} is not in the sentence {sentence!r}. Copy its words exactly.")
    return match.span()


def find_role(clauses: Sequence[Clause], role: str) -> tuple[int, int]:
    """Where the first role of that name has its head, so that other verbs of the same noun share its box."""
    name = role.strip().upper()
    spans = [span for clause in clauses for span in clause.spans if span.role == name != "V"]
    if not spans and name == "ARG0":  # PropBank calls the subject of "go", "fall" or "be" ARG1
        spans = [clause.spans[0] for clause in clauses if clause.spans[0].role == "ARG1"]
    if not spans:
        raise UserError(
            f"There is no role {role!r} to put a box on in {'; '.join(map(str, clauses))}. "
            "Name the box's `phrase`, or write the roles into the sentence."
        )
    span = spans[0]
    return (span.head_start, span.head_start + 1) if span.head else (span.start, span.end)


def make_roles(
    clauses: Sequence[Clause], mentions: Sequence[Mention] = (), as_paper: bool = False
) -> tuple[list[list[Role]], list[Mention]]:
    """Each clause's roles with their boxes and lemmas, and the mentions that no role took.

    With `as_paper`, any object word inside a role gives it a box, and only object classes are its lemmas.
    """
    queries: list[list[Role]] = []
    used: set[int] = set()
    for clause in clauses:
        queries.append([])
        for span in clause.spans:
            taken = _mentions_of(span, mentions, as_paper or span.role in MAIN_ROLES)
            used.update(map(id, taken))
            lemmas = list(dict.fromkeys(name for mention in taken for name in mention.classes))
            if span.role == "V":
                lemmas = [clause.verb]
            elif span.head and not lemmas and not as_paper:
                lemmas = [span.head]
            boxes = [box for mention in taken for box in mention.boxes]
            frames = [number for mention in taken for number in mention.frames]
            queries[-1].append(Role(span.role, list(span.words), lemmas, boxes, frames))
    return queries, [mention for mention in mentions if id(mention) not in used]


def _mentions_of(span: Span, mentions: Sequence[Mention], any_word: bool) -> list[Mention]:
    """A role is one object: its head noun's, or else the first that it names."""
    inside = [m for m in mentions if m.start < span.end and span.start < m.end and span.role != "V"]
    if at_head := [m for m in inside if span.head and m.start <= span.head_start < m.end]:
        return at_head
    if any_word:
        first = min((m.start for m in inside), default=None)
        return [m for m in inside if m.start == first]
    # "while holding a ball" is not the ball, unless the box is for just those words.
    return [m for m in inside if (m.start, m.end) == (span.start, span.end)]
