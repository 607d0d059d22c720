import json

import layouts
import numpy as np
import pytest
from factories import random_features, write_store
from films import counting, film
from results import query, result, thing, track

from vog.benchmarks.scoring import describe_scores, score_run, score_store
from vog.data.schema import Layout
from vog.language.labeller import load_labeller
from vog.video.annotations import read_annotations
from vog.video.clips import sample_clips
from vog.video.queries import make_queries

LAYOUT = Layout({"name": "random"}, 2, 3, 6, 5)


def store_of(annotations, out):
    """As `from_videos` makes it, but with random features."""
    clips, rng = read_annotations(annotations), np.random.default_rng(0)
    sampled = {clip.id: sample_clips([clip], LAYOUT.frames)[clip.id] for clip in clips}
    made = make_queries(clips, sampled, load_labeller())
    features = {id: random_features(rng, LAYOUT) for id in sampled}
    records = [one.clip for one in sampled.values()]
    return write_store(out, LAYOUT, records, made.queries, features, tables=made.tables)


def answering(first, stop, **box_at):
    """A grounder whose span is these frames. Each keyword is a word, with its box at a frame."""

    def ground(video, sentences, start, end):
        ground.parts.append(video.numbers(start, end))
        edges, tracks, things = [*video.times, video.duration], [], []
        for sentence in sentences:
            for word in filter(sentence.__contains__, box_at):
                things.append(thing(sentence, word, [len(tracks)]))
                tracks.append(
                    track(len(tracks), video.times, {n: box_at[word](n) for n in range(len(video))})
                )
        spans = [(edges[first], edges[stop])]
        return result(video, tracks, things, [query(one, spans, V=(one,)) for one in sentences])

    ground.parts = []
    return ground


def test_statements_and_questions_are_scored_on_their_part_of_the_video(tmp_path):
    store = store_of(layouts.vidstg(tmp_path / "vidstg"), tmp_path / "store")
    boxes = {"child": lambda n: [n, 0, 40, 24], "what": lambda n: [n, 18, 40, 28]}
    scores = score_store(store, "test", exact := answering(6, 12, **boxes))
    assert exact.parts == [range(4, 16)]
    assert list(scores["statements"].values()) == pytest.approx([1, 100, 100, 100, 100])
    assert list(scores["questions"].values()) == pytest.approx([1, 100, 100 * 10 / 24, 100, 0])
    late = score_store(store, "test", answering(9, 14, **boxes))["statements"]
    assert late["m_tIoU"] == late["m_vIoU"] == pytest.approx(100 * 3 / 8)

    (tmp_path / "vidstg/vidor/video/0001/72.mp4").unlink()
    [line] = describe_scores(score_run("any", store, "test"))
    assert line.startswith("not scored on its videos") and "72.mp4" in line


def test_each_boxed_phrase_of_a_photo_is_scored(tmp_path):
    store = store_of(layouts.flickr(tmp_path / "flickr"), tmp_path / "store")
    scores = score_store(
        store, "val", answering(0, 1, A=lambda n: [0, 0, 10, 48], Two=lambda n: [0, 0, 10, 48])
    )
    assert describe_scores({"grounding": scores}) == ["photos, 3 phrases: any_box 66.67, merged 33.33"]


def test_keyframes_and_sentences_without_a_span_are_not_scored(tmp_path):
    film(tmp_path / "a.mp4", counting(10))
    boxes = [{"phrase": "A man", "frame": n, "box": [1, 1, 9, 9]} for n in range(10)]
    line = {"id": "a", "video": "a.mp4", "split": "val", "sentence": "A man runs.", "boxes": boxes}
    (tmp_path / "a.json").write_text(json.dumps([line, line | {"during": [0, 1], "boxes": boxes[::3]}]))
    assert score_run("any", store_of(tmp_path / "a.json", tmp_path / "store"), "val") == {}
