"""From a model's scores to a result: each clause's spans, and each thing's tracks in them.

Axes: K keyframes, N regions.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from vog.ground import result
from vog.ground.acting import best_pair
from vog.ground.footage import Footage
from vog.ground.question import Asked, Question, is_groundable
from vog.ground.scoring import Scores
from vog.ground.spans import Span, during, find_spans, shots_of
from vog.language.dictionary import dictionary
from vog.language.repairs import ALIVE
from vog.tracking.choose import choose
from vog.tracking.chunks import Chunk
from vog.tracking.tracks import Track

MARGIN = 10.0  # seconds before and after a span, for which its things are followed
ALIKE = 0.8  # two things whose nouns have this cosine could be taken for each other
OPTIONS = 3  # tracks that are tried for the agent of an action, and for its patient


def _probability(logit: float) -> float:
    return float(f"{np.exp(-np.logaddexp(0, -float(logit))):.6g}")


@dataclass
class _Stretch:
    """Consecutive chunks of a shot, and the tracks that have been chosen in them, by thing."""

    chunks: list[Chunk]
    keys: slice  # of the video's keyframes
    tracks: dict[int, list[Track]] = field(default_factory=dict)
    doubts: dict[tuple[int, int], float] = field(default_factory=dict)  # by agent and patient


class Decoder:
    def __init__(self, question: Question, footage: Footage, scores: Scores, threshold: float) -> None:
        self.question, self.footage, self.scores, self.threshold = question, footage, scores, threshold
        self.shots = shots_of(footage)
        self.regions = [found for chunk in footage.chunks for found in chunk.regions]
        self.moments = [
            result.Moment(frame=int(chunk.frames[at]), time=round(float(chunk.times[at]), 6))
            for chunk in footage.chunks
            for at in chunk.frames.searchsorted(chunk.keyframes)
        ]
        self.spans = [self._spans(row, asked) for row, asked in enumerate(question.clauses)]
        self.stretches: list[_Stretch] = []
        self.tracks: list[result.Track] = []
        self.boxes: list[list[result.ScoredBox]] = []  # by thing

    def __call__(self) -> dict[str, Any]:
        self.spans = list(map(self._directed, self.question.clauses, self.spans, strict=True))
        things = [self._thing(at) for at in range(len(self.question.things))]
        queries = [self._query(*one, things) for one in zip(self.question.clauses, self.spans, strict=True)]
        return {"frames": self.moments, "things": things, "tracks": self.tracks, "queries": queries}

    @property
    def score(self) -> float:
        """That of the least likely clause, in its best span. Making the tracks can only lower it."""
        return _probability(min(spans[0].logit for spans in self.spans))

    def _is_found(self, logit: float) -> bool:
        return _probability(logit) > self.threshold

    def _spans(self, row: int, asked: Asked) -> list[Span]:
        present = self.scores.present[asked.first :]
        return self._kept(find_spans(self.shots, self.scores.fits[row], present[asked.graph.claimed]))

    def _directed(self, asked: Asked, spans: list[Span]) -> list[Span]:
        """A span loses where the patient seems to be the one who acts. Only living things could swap."""
        pair = self._pair(asked)
        if not pair or not all(dictionary().kinds.get(self.question.noun(at)[1]) in ALIVE for at in pair):
            return spans
        for span in spans:
            self._follow(pair[0], stretch := self._stretch(span))
            span.logit -= stretch.doubts.get(pair, 0)
        return self._kept(sorted(spans, key=lambda span: -span.logit))

    def _kept(self, spans: list[Span]) -> list[Span]:
        return [spans[0], *(span for span in spans[1:] if self._is_found(span.logit))]

    def _spans_of(self, thing: int) -> list[Span]:
        """Those of the clauses that claim it, or else of all in its sentence, in the clauses' order."""
        clauses = [
            (thing - asked.first in asked.graph.claimed, spans)
            for asked, spans in zip(self.question.clauses, self.spans, strict=True)
            if asked.first <= thing < asked.first + len(asked.graph.things)
        ]
        own = [spans for claims, spans in clauses if claims] or [spans for _, spans in clauses]
        found = [span for spans in own for span in spans if self._is_found(span.logit)]
        return found or own[0]

    def _stretch(self, span: Span) -> _Stretch:
        for stretch in self.stretches:
            if stretch.keys.start <= span.keys[0] and span.keys[-1] < stretch.keys.stop:
                return stretch
        chunks = span.shot.chunks
        low = sum(chunk.times[-1] < span.start - MARGIN for chunk in chunks)
        high = sum(chunk.times[0] < span.end + MARGIN for chunk in chunks)
        firsts = span.shot.first + np.cumsum([0, *(len(chunk.regions) for chunk in chunks)])
        self.stretches.append(_Stretch(chunks[low:high], slice(int(firsts[low]), int(firsts[high]))))
        return self.stretches[-1]

    def _is_rival(self, thing: int, other: int) -> bool:
        (sentence, one), (theirs, two) = self.question.things[thing], self.question.things[other]
        first, second = (
            self.question.embeddings[self.question.noun(at)].astype(float) for at in (thing, other)
        )
        in_one_sentence = sentence == theirs and two.start < one.start
        return in_one_sentence and one.count == two.count == 1 and first @ second > ALIKE

    def _tracks(self, thing: int, stretch: _Stretch, least: int) -> list[Track]:
        """Best first, on objects that no look-alike has."""
        count, scores = self.question.things[thing][1].count, self.scores[stretch.keys]
        logits, present = torch.from_numpy(scores.regions[thing]), torch.from_numpy(scores.present[thing])
        chances = (
            (logits.softmax(1) if count == 1 else logits.sigmoid()) * present.sigmoid()[:, None]
        ).numpy()
        taken = [one for other, own in stretch.tracks.items() if self._is_rival(thing, other) for one in own]
        follow = partial(choose, stretch.chunks, chances, count, least=least)
        return follow(taken) or follow()

    def _pair(self, asked: Asked) -> tuple[int, int] | None:
        """The clause's agent and patient, if each is one object."""
        roles = {span.role: span.things for span in asked.clause.spans}
        pair = [asked.first + at for role in ("ARG0", "ARG1") for at in roles.get(role, ())[:1]]
        named = [self.question.things[at][1] for at in set(pair)]
        is_pair = len(named) == 2 and all(one.count == 1 and not one.negated for one in named)
        return (pair[0], pair[1]) if is_pair else None

    def _follow(self, thing: int, stretch: _Stretch) -> list[Track]:
        pairs = map(self._pair, self.question.clauses if len(stretch.chunks[0].frames) > 1 else ())
        pair = next((pair for pair in pairs if pair and thing in pair), None)
        if pair and not stretch.tracks.keys() & set(pair):
            agents, patients = (self._tracks(at, stretch, OPTIONS) for at in pair)
            if agents and patients:
                best = best_pair(agents, patients, self._is_rival(max(pair), min(pair)))
                stretch.tracks |= {pair[0]: [best.agent], pair[1]: [best.patient]}
                stretch.doubts[pair] = best.doubt
        if thing not in stretch.tracks:
            count = self.question.things[thing][1].count
            stretch.tracks[thing] = self._tracks(thing, stretch, min(count or 1, OPTIONS))
        return stretch.tracks[thing]

    def _thing(self, at: int) -> result.Thing:
        (sentence, thing), spans = self.question.things[at], self._spans_of(at)
        logit = float(during(self.scores.present[at, spans[0].keys]))
        ids, boxes, followed = [], [], np.zeros(len(self.moments), bool)
        for span in spans:
            if followed[span.keys].all():
                continue
            stretch = self._stretch(span)
            tracks = self._follow(at, stretch)
            # Margins can overlap, and a frame is to show the thing once.
            taken = [
                self.moments[key]["frame"]
                for key in np.flatnonzero(followed[stretch.keys]) + stretch.keys.start
            ]
            ids += [self._add(track, taken) for track in tracks]
            for key, region in enumerate(tracks[0].regions if tracks else (), stretch.keys.start):
                if region >= 0 and not followed[key]:
                    box = self.regions[key].boxes[region].astype(float).round(1).tolist()
                    score = _probability(self.scores.regions[at, key, region])
                    boxes.append(result.ScoredBox(**self.moments[key], box=box, score=score))
            followed[stretch.keys] = True
        found = bool(ids) and self._is_found(logit) and not thing.negated
        self.boxes.append(sorted(boxes, key=lambda box: box["frame"]) if found else [])
        return result.Thing(
            sentence=sentence,
            text=thing.text,
            start=thing.start,
            end=thing.end,
            score=_probability(logit),
            found=found,
            tracks=ids,
            shown=ids if found else [],
        )

    def _add(self, track: Track, taken: list[int]) -> int:
        rows = zip(
            track.frames.tolist(),
            track.times.round(6).tolist(),
            track.boxes.astype(float).round(1).tolist(),
            strict=True,
        )
        skipped = range(taken[0], taken[-1] + 1) if taken else ()
        boxes = [
            result.Box(frame=frame, time=time, box=box) for frame, time, box in rows if frame not in skipped
        ]
        self.tracks.append(result.Track(id=len(self.tracks), boxes=boxes))
        return len(self.tracks) - 1

    def _query(self, asked: Asked, spans: list[Span], things: list[result.Thing]) -> dict[str, Any]:
        document: dict[str, Any] = {"sentence": asked.sentence} | asked.clause.to_json()
        for role, span in zip(document["roles"], asked.clause.spans, strict=True):
            meant = [asked.first + thing for thing in span.things]
            boxes = next((self.boxes[at] for at in meant if things[at]["found"] and is_groundable(span)), [])
            role.update(things=meant, groundable=is_groundable(span), found=bool(boxes), boxes=boxes)
        return document | {
            "score": _probability(spans[0].logit),
            "found": self._is_found(spans[0].logit),
            "spans": [
                result.Span(
                    start=round(span.start, 6), end=round(span.end, 6), score=_probability(span.logit)
                )
                for span in spans
            ],
        }
