"""PropBank-style JSON Lines, and span F1 against them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vog import documents
from vog.errors import UserError
from vog.language.bio import VERB_ROLES, Argument, arguments, check_tags


@dataclass
class Example:
    words: list[str]
    predicates: list[int]
    gold: list[list[Argument]]  # per predicate


def read_examples(url: str) -> list[Example]:
    """The sentences that have a verbal predicate. A frame without a `pos` counts as verbal."""
    examples = []
    for line, record in documents.read_jsonl(url):
        try:
            examples.append(_example(record))
        except ValueError as error:
            raise UserError(f"{url}, line {line}: {error}.") from None
    examples = [example for example in examples if example.predicates]
    if not examples:
        raise UserError(
            f"{url} has no frame of a verb. Give frames whose `pos` starts with V, or has no value."
        )
    return examples


def check_words(words: object) -> list[str]:
    if not isinstance(words, list) or not all(isinstance(word, str) and word for word in words):
        raise ValueError("`words` must be a list of non-empty strings")
    return words


def _example(record: dict) -> Example:
    example = Example(check_words(record.get("words")), [], [])
    frames = record.get("frames")
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise ValueError("`frames` must be a list of {predicate, tags}")
    for frame in frames:
        check_tags(frame.get("tags"), len(example.words))
        predicate = frame.get("predicate")
        if type(predicate) is not int or not 0 <= predicate < len(example.words):
            raise ValueError(f"`predicate` must be the index of a word, from 0, not {predicate!r}")
        if str(frame.get("pos") or "V").upper().startswith("V"):
            example.predicates.append(predicate)
            example.gold.append(arguments(frame["tags"]))
    return example


def span_f1(
    gold: Sequence[list[Argument]], predicted: Sequence[list[Argument]], roles: Collection[str] | None = None
) -> dict[str, float]:
    """Percentages over frames. A span is right if its role and both ends are. The verb is not counted."""

    def spans(frames: Sequence[list[Argument]]) -> set[tuple[int, Argument]]:
        return {
            (i, span)
            for i, frame in enumerate(frames)
            for span in frame
            if span.role not in VERB_ROLES and (roles is None or span.role in roles)
        }

    wanted, given = spans(gold), spans(predicted)
    right = 100 * len(wanted & given)
    return {
        "precision": right / max(len(given), 1),
        "recall": right / max(len(wanted), 1),
        "f1": 2 * right / max(len(given) + len(wanted), 1),
        "spans": len(wanted),
    }
