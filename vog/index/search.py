"""Search an index by sentence."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import numpy as np

from vog import documents, files, folders
from vog.data.schema import Layout
from vog.data.texts import clause_of
from vog.errors import UserError
from vog.export import check_formats
from vog.export import export as write_exports
from vog.ground.decoder import Decoder
from vog.ground.footage import Footage
from vog.ground.grounder import VideoGrounder
from vog.ground.result import Result
from vog.index.reader import Reader
from vog.report.objects import ROUNDING
from vog.video.sources import open_video

SHORTLIST = 10  # chunks that the model reads, beyond one for each hit that is asked for
PASSAGES_AT_ONCE = 32
MAX_TOP = 1000
SUMMARY = "search.json"


class Hit(Result):
    """The result of grounding the sentence in `video` from `start` to `end`, where it happens."""

    score: float  # how likely it is that this shows the sentence


def _hits(result: Result) -> Iterator[Hit]:
    """One for each span of the first clause, with the other clauses' best spans nearby."""
    first, *others = result["queries"]
    for span in first["spans"]:
        if (score := min([span["score"], *(query["score"] for query in others)])) <= result["threshold"]:
            continue
        spans = [span, *(query["spans"][0] for query in others)]
        start, end = min(one["start"] for one in spans), max(one["end"] for one in spans)
        queries = [first | {"score": span["score"], "spans": [span]}, *others]
        yield _cut(Hit(result, start=start, end=end, score=score, queries=queries))


def _cut(hit: Hit) -> Hit:
    """With only the frames, boxes and tracks of its span."""

    def inside(moments: list[Any]) -> list[Any]:
        start, end = hit.start - ROUNDING, max(hit.end - ROUNDING, hit.start + ROUNDING)
        return [moment for moment in moments if start <= moment["time"] < end]

    tracks = {track["id"]: boxes for track in hit.tracks if (boxes := inside(track["boxes"]))}
    return Hit(
        hit,
        frames=inside(hit.frames),
        tracks=[{"id": id, "boxes": boxes} for id, boxes in tracks.items()],
        things=[
            thing | {name: [id for id in thing[name] if id in tracks] for name in ("tracks", "shown")}
            for thing in hit["things"]
        ],
        queries=[
            query | {"roles": [role | {"boxes": inside(role["boxes"])} for role in query["roles"]]}
            for query in hit["queries"]
        ],
    )


def _require_same_models(url: str, theirs: Layout, ours: Layout) -> None:
    if theirs.extractor == ours.extractor:
        return
    keys = sorted(
        key
        for key in theirs.extractor | ours.extractor
        if theirs.extractor.get(key) != ours.extractor.get(key)
    )

    def named(layout: Layout) -> str:
        models = " and ".join(str(layout.extractor.get(part)) for part in ("detector", "encoder"))
        settings = [
            f"{key}={layout.extractor.get(key)!s:.40}" for key in keys if key not in ("detector", "encoder")
        ]
        return f"{models} ({', '.join(settings)})" if settings else models

    raise UserError(
        f"{url} was made with {named(theirs)}, and the model that searches it needs {named(ours)}. "
        "Index the videos again into a new folder, with the same --model as the search."
    )


def check_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise UserError(f"top={top} is not possible: it must be from 1 to {MAX_TOP}.")


class Index:
    """What `vog index` made. Open it once, and search it many times. Searching reads no video.

    `model`, `threshold` and `labeller` are as for `VideoGrounder`.
    """

    def __init__(
        self,
        url: files.Location,
        model: files.Location | None = None,
        threshold: float | None = None,
        labeller: files.Location = "rules",
    ) -> None:
        self.reader = Reader(url)
        self.url = self.reader.store.url
        self.grounder = VideoGrounder(model, threshold=threshold, labeller=labeller)
        _require_same_models(self.url, self.reader.store.layout, self.grounder.extractor.layout)

    @property
    def videos(self) -> dict[str, float]:
        """The seconds of each, by URL."""
        return {one.video: one.duration for copies in self.reader.videos.values() for one in copies}

    def search(self, sentence: str, top: int = 10) -> list[Hit]:
        """At most `top` hits, best first, and none if nothing fits."""
        check_top(top)
        hits: list[Hit] = []
        for decoder, copies in sorted(self._likely(sentence, top), key=lambda pair: -pair[0].score):
            if len(hits) == top and decoder.score <= hits[-1].score:
                break
            hits += [Hit(hit, video=copy) for hit in _hits(self.grounder.finish(decoder)) for copy in copies]
            hits = sorted(hits, key=lambda hit: -hit.score)[:top]
        return hits

    def _likely(self, sentence: str, top: int) -> Iterator[tuple[Decoder, list[str]]]:
        """The passages in which the model finds the sentence, each with the videos that hold it."""
        reader, question = self.reader, self.grounder.ask(sentence)
        clauses = [question.embeddings["clause", clause_of(one.query.roles)] for one in question.clauses]
        shortlist = reader.passages(reader.likeness(np.stack(clauses)), top + SHORTLIST)
        for passages in batched(shortlist, PASSAGES_AT_ONCE, strict=False):
            decoders = self.grounder.decoders(question, *map(self._footage, passages))
            for passage, decoder in zip(passages, decoders, strict=True):
                if decoder.score > decoder.threshold:
                    yield decoder, [copy.video for copy in reader.videos[reader.keys[passage.start]]]

    def _footage(self, passage: range) -> Footage:
        known = self.reader.videos[self.reader.keys[passage.start]][0]
        chunks = self.reader.chunks(passage, self.grounder.extractor.layout.proposals)
        return Footage(known.video, known.width, known.height, *self.reader.span(passage), chunks)

    def describe(self, sentence: str, hits: list[Hit]) -> dict[str, Any]:
        """The document that `vog search --json` prints."""
        return {"sentence": sentence, "index": self.url, "hits": hits, "videos": self.videos}

    def save(
        self, sentence: str, hits: list[Hit], out: files.Location, export: str | Iterable[str] = ()
    ) -> None:
        """Write the files of `vog search --out`. Clips and exports need the videos."""
        from vog.report.search import PAGE, write_page

        document, formats = self.describe(sentence, hits), check_formats(export)
        with folders.committing(out, "search", last=PAGE) as draft:
            documents.write_json(files.join(draft, SUMMARY), document)
            for rank, hit in enumerate(hits if formats else (), 1):
                write_exports(open_video(hit["video"]), hit, files.join(draft, f"{rank:04d}"), formats)
            write_page(document, draft)
