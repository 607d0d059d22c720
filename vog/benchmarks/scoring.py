"""Ground a store's sentences in its videos, as a user would, and score the results."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from vog import progress
from vog.benchmarks.metrics import Words, phrase_hit, phrase_scores, tube_overlap, tube_scores
from vog.data.store import Store
from vog.errors import UserError
from vog.report.objects import Document
from vog.video.datasets.tubes import QUESTION
from vog.video.sources import PHOTO, open_video

if TYPE_CHECKING:
    from vog.video.decode import Video

MOSTLY = 0.5  # a target with boxes in no more than this share of its span's frames has only keyframes


@dataclass
class _Sentence:
    text: str
    phrases: dict[Words, tuple[np.ndarray, np.ndarray]]  # frames [N] and boxes [N, 4]
    frames: list[int]  # of its span. A photo has none


@dataclass
class _Clip:
    video: Video
    start: float | None
    end: float | None
    sentences: list[_Sentence] = field(default_factory=list)


def score_store(store: Store, split: str, ground: Callable[..., Document]) -> dict[str, dict[str, float]]:
    """`ground` is a `VideoGrounder`. The scores are of `statements`, `questions` and `photos`, if any."""
    return _score(_clips(store, split), ground)


def score_run(run: str, store: Store, split: str) -> dict[str, Any]:
    """What `vog eval` adds to its result. A store may be far from its videos, and is evaluated even so."""
    try:
        if not (clips := _clips(store, split)):
            return {}
        from vog.ground.grounder import VideoGrounder

        return {"grounding": _score(clips, VideoGrounder(run))}
    except UserError as error:
        return {"grounding": {}, "not_grounded": str(error)}


def describe_scores(result: dict[str, Any]) -> list[str]:
    lines = [f"not scored on its videos: {result['not_grounded']}"] if "not_grounded" in result else []
    for kind, scores in result.get("grounding", {}).items():
        (unit, count), *shares = scores.items()
        lines.append(f"{kind}, {count} {unit}: " + ", ".join(f"{name} {at:.2f}" for name, at in shares))
    return lines


def _score(clips: list[_Clip], ground: Callable[..., Document]) -> dict[str, dict[str, float]]:
    outcomes = defaultdict[str, list](list)
    for clip in progress.bar(clips, desc="Grounding", unit="clip", delay=2):
        texts = list(dict.fromkeys(one.text for one in clip.sentences))
        result = dict(ground(clip.video, texts, start=clip.start, end=clip.end))
        for one in clip.sentences:
            if not one.frames:
                hits = (phrase_hit(result, one.text, at, boxes) for at, (_, boxes) in one.phrases.items())
                outcomes["photos"] += hits
                continue
            truth: dict[int, list] = {frame: [] for frame in one.frames}
            for frame, box in zip(*one.phrases[target := min(one.phrases)], strict=True):
                truth.setdefault(int(frame), []).append(box)
            kind = "questions" if QUESTION.match(one.text) else "statements"
            outcomes[kind].append(tube_overlap(result, one.text, target, truth, clip.video.times))
    return {kind: (phrase_scores if kind == "photos" else tube_scores)(all) for kind, all in outcomes.items()}


def _clips(store: Store, split: str) -> list[_Clip]:
    """The photos, and the clips in which a sentence has a span, and its first boxed phrase a track."""
    if "sentences" not in store.table_names:
        return []
    videos = dict(zip(store.clip_ids, store.clips["video"].to_pylist(), strict=True))
    rows = store.table("sentences").filter(pc.field("split") == split).to_pylist()
    rows = [row for row in rows if row["during"] or PHOTO.fullmatch(videos[row["clip"]])]
    phrases, opened, clips = (
        _phrases(store, {row["clip"] for row in rows}),
        cache(open_video),
        dict[str, _Clip](),
    )
    for row in rows:
        if not (own := phrases.get((row["clip"], row["sentence"]))):
            continue
        video, frames = opened(videos[row["clip"]], row["fps"]), []
        if len(video) > 1:
            part = video.numbers(row["start"], row["end"])
            frames = [n for n in video.numbers(*row["during"]) if n in part] if row["during"] else []
            if not frames or len(np.unique(own[min(own)][0])) <= MOSTLY * len(frames):
                continue
        clip = clips.setdefault(row["clip"], _Clip(video, row["start"], row["end"]))
        clip.sentences.append(_Sentence(row["text"], own, frames))
    return list(clips.values())


def _phrases(store: Store, clips: set[str]) -> dict[tuple[str, int], dict[Words, Any]]:
    """By clip and sentence. There may be millions of boxes, so they stay in arrays."""
    found = defaultdict[tuple[str, int], dict[Words, Any]](dict)
    if clips:
        drawn = store.table("drawn").filter(pc.field("clip").isin(clips))
        frames, boxes = drawn["frame"].to_numpy(), pc.list_flatten(drawn["box"]).to_numpy().reshape(-1, 4)
        numbered = drawn.append_column("row", [np.arange(len(drawn))])
        groups = numbered.group_by(["clip", "sentence", "start", "end"]).aggregate([("row", "list")])
        for one, rows in zip(groups.drop("row_list").to_pylist(), groups["row_list"], strict=True):
            at = rows.values.to_numpy()
            found[one["clip"], one["sentence"]][one["start"], one["end"]] = frames[at], boxes[at]
    return found
