"""A user's way from annotations to a run and back to pixels, with the real networks."""

import json

import pytest
from films import needs_models
from scipy.special import expit

from vog import VideoGrounder
from vog.recipes import load_config
from vog.training.api import evaluate, train
from vog.video.from_videos import from_videos
from vog.video.sources import open_video

pytestmark = needs_models
SENTENCE = "A man in a white shirt holds a hand."


@pytest.mark.parametrize("recipe, parent", [("corrections", "shipped"), ("vognet-plus", None)])
def test_ground_and_eval_give_the_same_boxes_and_scores(store, video, tmp_path, recipe, parent):
    config = load_config(recipe, ["train.epochs=1", "train.batch=1", "data.clips=1", "eval.strategy=svsq"])
    train(config, store, tmp_path / "run", init_from=parent)
    evaluate(tmp_path / "run", predictions=tmp_path / "picks.jsonl")
    [picks] = (role["boxes"] for role in json.loads((tmp_path / "picks.jsonl").read_text())["roles"])

    grounder = VideoGrounder(tmp_path / "run", frames=2, threshold=0)
    footage = grounder.watch(open_video(video), 1, 1.2)
    scores = expit(grounder.scorer(grounder.ask(SENTENCE), footage)[0].regions[0])
    for regions, own, pick in zip(footage.chunks[0].regions, scores, picks, strict=True):
        assert regions.boxes[own.argmax()] == pytest.approx(pick["box"], abs=0.06)
        assert own.max() == pytest.approx(pick["score"], rel=1e-3)

    # A track may give up a keyframe's best box to stay on one object.
    boxes = grounder(video, SENTENCE, 1, 1.2).queries[0]["roles"][0]["boxes"]
    assert [box["frame"] for box in boxes] == store.clip(store.clip_ids.index("val")).numbers
    for box, regions, own in zip(boxes, footage.chunks[0].regions, scores, strict=True):
        region = abs(regions.boxes - box["box"]).max(1).argmin()
        assert box["box"] == pytest.approx(regions.boxes[region], abs=0.06)
        assert box["score"] == pytest.approx(own[region], rel=1e-3)


@pytest.fixture(scope="module")
def video(test_data):
    return test_data / "data/clips/arm_wrestling.mp4"


@pytest.fixture(scope="module")
def store(video, tmp_path_factory, ray_cluster):
    folder = tmp_path_factory.mktemp("one_path")
    lines = [
        {
            "id": split,
            "source": split,
            "video": str(video),
            "split": split,
            "start": start,
            "end": start + 0.2,
        }
        | {"sentence": SENTENCE, "boxes": [{"role": "ARG0", "time": start + 0.1, "box": [0, 0, 200, 250]}]}
        for split, start in [("train", 0), ("val", 1)]
    ]
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return from_videos(folder / "a.jsonl", folder / "store", frames=2)
