"""Turn annotated sentences into queries, one for each verb, and into tables of the boxes as drawn."""

import re

import pyarrow as pa

from vog.data.schema import Query
from vog.documents import Mistakes
from vog.errors import UserError
from vog.language.clauses import Mention, Reading, find_role, make_roles
from vog.language.labeller import Labeller
from vog.language.written import plain
from vog.video.clips import Drawn, SampledClip
from vog.video.records import NAME_THE_FORMAT, AnnotatedClip, Box

_KEY = [("clip", pa.string()), ("sentence", pa.int32())]  # a sentence's place among its clip's
SENTENCES = pa.schema(
    [*_KEY, ("split", pa.string()), ("text", pa.string()), ("during", pa.list_(pa.float64()))]
)
DRAWN = pa.schema(
    [
        *_KEY,
        *((name, pa.int32()) for name in ("start", "end", "frame", "sampled")),
        ("time", pa.float64()),
        ("box", pa.list_(pa.float64())),
    ]
)


def make_queries(
    clips: list[AnnotatedClip], sampled: dict[str, SampledClip], labeller: Labeller
) -> tuple[list[Query], int]:
    """The queries, with the id CLIP/N for a clip's Nth, and how many boxed phrases are in no role."""
    mistakes = Mistakes()
    readings = iter(labeller.parse([sentence.text for clip in clips for sentence in clip.sentences]))
    queries: list[Query] = []
    unused = 0
    for clip in clips:
        first = len(queries)
        for mistake in sampled[clip.id].mistakes:
            mistakes.add(mistake)
        for sentence, boxes in zip(clip.sentences, sampled[clip.id].drawn, strict=True):
            reading = next(readings)
            with mistakes.at(sentence.where):
                mentions = _mentions(reading, boxes)
                of_heads = [mention for mention in mentions if not _is_attached(mention, reading)]
                by_verb, left_over = make_roles(reading.clauses, of_heads)
                unused += len(left_over) + len(mentions) - len(of_heads)
                for roles in by_verb:
                    name = f"{clip.id}/{len(queries) - first}"
                    queries.append(Query(name, clip.id, clip.split, plain(sentence.text), roles))
    mistakes.report()
    _refuse_thousandths(clips, sampled)
    return queries, unused


def _refuse_thousandths(clips: list[AnnotatedClip], sampled: dict[str, SampledClip]) -> None:
    """In a large picture they pass for pixels, until many of them reach 1,000 and none goes past it."""
    sentences = [
        sentence
        for clip in clips
        for sentence in clip.sentences
        if sentence.boxes and not sentence.box_format and sampled[clip.id].clip.width > 1200
    ]
    reached = [max(max(box.box[2:]) for box in sentence.boxes) for sentence in sentences]
    if len(reached) >= 20 and 990 <= max(reached) <= 1000:
        raise UserError(
            f"{sentences[0].where} and on: the boxes seem to run from 0 to 1,000. {NAME_THE_FORMAT}"
        )


def _span(reading: Reading, box: Box) -> tuple[int, int]:
    if box.span:
        return box.span
    start, end = find_role(reading.clauses, box.role or "")
    return start, end + len(re.split(r"\W", reading.text[end:], maxsplit=1)[0])  # the whole of the head noun


def _mentions(reading: Reading, boxes: list[Drawn]) -> list[Mention]:
    mentions: dict[tuple[int, int], Mention] = {}
    for box in boxes:
        span = _span(reading, box.given)
        if box.sampled is not None:
            mention = mentions.setdefault(span, Mention(*span))
            mention.boxes.append(box.corners)
            mention.frames.append(box.sampled)
    return list(mentions.values())


def _is_attached(mention: Mention, reading: Reading) -> bool:
    """The hat's box is not the box of "a man in a hat", even if the man has none."""
    spans = [span for clause in reading.clauses for span in clause.spans]
    if any(mention.start <= (span.head_start if span.head else span.start) < mention.end for span in spans):
        return False
    holders = (n for n, thing in enumerate(reading.things) if thing.start < mention.end <= thing.end)
    thing = next(holders, None)
    return thing is not None and not any(thing in span.things for span in spans)


def annotation_tables(
    clips: list[AnnotatedClip], sampled: dict[str, SampledClip], labeller: Labeller
) -> dict[str, pa.Table]:
    """`sentences`, as typed, and `drawn`: every box in pixels, with its characters and its own frame."""
    by_role = [one.text for clip in clips for one in clip.sentences if any(box.role for box in one.boxes)]
    readings = dict(zip(by_role, labeller.parse(by_role), strict=True))
    sentences, drawn = [], []
    for clip in clips:
        for number, (sentence, boxes) in enumerate(zip(clip.sentences, sampled[clip.id].drawn, strict=True)):
            key = {"clip": clip.id, "sentence": number}
            sentences.append(key | {"split": clip.split, "text": sentence.text, "during": sentence.during})
            for box in boxes:
                start, end = box.given.span or _span(readings[sentence.text], box.given)
                place = {"frame": box.frame, "sampled": box.sampled, "time": box.time, "box": box.corners}
                drawn.append(key | {"start": start, "end": end} | place)
    return {
        "sentences": pa.Table.from_pylist(sentences, SENTENCES),
        "drawn": pa.Table.from_pylist(drawn, DRAWN),
    }
