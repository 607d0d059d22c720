"""Turn annotated sentences into queries, one for each verb, and into tables of the boxes as drawn."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from vog import progress
from vog.data import graphs
from vog.data.schema import Query
from vog.documents import Mistakes
from vog.errors import UserError
from vog.language.clauses import Mention, Reading, find_role, make_roles
from vog.language.graphs import make_graphs, thing_at
from vog.language.labeller import Labeller
from vog.language.written import plain
from vog.video.clips import Drawn, SampledClip
from vog.video.records import NAME_THE_FORMAT, AnnotatedClip, Box

BATCH_SENTENCES = 1024
_KEY = [("clip", pa.string()), ("sentence", pa.int32())]  # a sentence's place among its clip's
SENTENCES = pa.schema(
    [
        *_KEY,
        ("split", pa.string()),
        ("text", pa.string()),
        ("during", pa.list_(pa.float64())),
        *((name, pa.float64()) for name in ("start", "end", "fps")),  # the clip's, as annotated
    ]
)
DRAWN = pa.schema(
    [
        *_KEY,
        *((name, pa.int32()) for name in ("start", "end", "frame", "sampled")),
        ("time", pa.float64()),
        ("box", pa.list_(pa.float64())),
    ]
)


@dataclass
class Made:
    queries: list[Query]  # with the id CLIP/N for a clip's Nth
    tables: dict[str, pa.Table]  # the graphs, the `sentences` as typed, and every box as it was `drawn`
    unused: int  # boxed phrases that are in no role and name no thing


def _readings(clips: list[AnnotatedClip], labeller: Labeller) -> Iterator[Reading]:
    texts = [sentence.text for clip in clips for sentence in clip.sentences]
    with progress.bar(desc="Parsing", unit="sentence", total=len(texts), delay=2) as bar:
        for start in range(0, len(texts), BATCH_SENTENCES):
            readings = labeller.parse(texts[start : start + BATCH_SENTENCES])
            bar.update(len(readings))
            yield from readings


def make_queries(clips: list[AnnotatedClip], sampled: dict[str, SampledClip], labeller: Labeller) -> Made:
    mistakes, readings, unused = Mistakes(), _readings(clips, labeller), 0
    queries: list[Query] = []
    by_query, sentences, drawn = {}, [], []
    for clip in clips:
        first = len(queries)
        of_clip = {"split": clip.split, "start": clip.start, "end": clip.end, "fps": clip.fps}
        for mistake in sampled[clip.id].mistakes:
            mistakes.add(mistake)
        for number, (sentence, boxes) in enumerate(zip(clip.sentences, sampled[clip.id].drawn, strict=True)):
            reading, key = next(readings), {"clip": clip.id, "sentence": number}
            sentences.append(key | of_clip | {"text": sentence.text, "during": sentence.during})
            with mistakes.at(sentence.where):
                drawn += [key | _as_drawn(reading, box) for box in boxes]
                mentions = _mentions(reading, boxes)
                of_heads = [mention for mention in mentions if not _is_attached(mention, reading)]
                by_verb, left_over = make_roles(reading.clauses, of_heads)
                unused += sum(thing_at(reading, one.start, one.end) is None for one in left_over)
                for roles, graph in zip(by_verb, make_graphs(reading, mentions), strict=True):
                    by_query[name := f"{clip.id}/{len(queries) - first}"] = graph
                    queries.append(Query(name, clip.id, clip.split, plain(sentence.text), roles))
    mistakes.report()
    _refuse_thousandths(clips, sampled)
    tables = {
        graphs.TABLE: graphs.to_table(queries, by_query),
        "sentences": pa.Table.from_pylist(sentences, SENTENCES),
        "drawn": pa.Table.from_pylist(drawn, DRAWN),
    }
    return Made(queries, tables, unused)


def _as_drawn(reading: Reading, box: Drawn) -> dict[str, Any]:
    start, end = _span(reading, box.given)
    place = {"frame": box.frame, "sampled": box.sampled, "time": box.time, "box": box.corners}
    return {"start": start, "end": end} | place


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
