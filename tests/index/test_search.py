"""Search with the real networks, on real clips."""

import json
import shutil

import pytest
from films import needs_models

from vog import Index, VideoGrounder
from vog.cli import main
from vog.errors import UserError
from vog.index.build import make_index
from vog.perception.settings import describe
from vog.recipes import load_config
from vog.run import BEST, Run

pytestmark = needs_models
CLIPS = {
    "arm_wrestling": "Two men arm wrestle.",
    "bottle": "A hand lifts a bottle.",
    "eye_makeup": "A woman applies make-up to her eye.",
}


@pytest.fixture(scope="module")
def index(test_data, tmp_path_factory, ray_cluster):
    videos = tmp_path_factory.mktemp("videos")
    for number, name in enumerate(CLIPS):
        shutil.copy(test_data / f"data/clips/{name}.mp4", videos / f"{number}.mp4")
    return Index(make_index(videos, tmp_path_factory.mktemp("made") / "index")["index"])


@pytest.mark.parametrize(("number", "sentence"), list(enumerate(CLIPS.values())))
def test_a_sentence_finds_its_video_first(index, number, sentence):
    hits = index.search(sentence)
    assert hits[0].video.endswith(f"/{number}.mp4")
    # The wrestlers have hands and a bottle too, which can pass for a weak hit.
    assert all(hit.score < hits[0].score - 0.15 for hit in hits if hit.video != hits[0].video)
    subject = next(track for track in hits[0].tracks if track["id"] == hits[0].things[0]["tracks"][0])
    assert all(hits[0].start - 0.001 <= box["time"] < hits[0].end for box in subject["boxes"])


def test_a_hit_scores_as_grounding_its_video_does(index):
    (hit,) = index.search(CLIPS["arm_wrestling"], top=1)
    assert hit.score == pytest.approx(
        VideoGrounder()(hit.video, CLIPS["arm_wrestling"]).queries[0]["score"], abs=0.1
    )


def test_the_command_says_when_nothing_fits_and_exports_what_does(index, tmp_path, capsys):
    main(["search", index.url, "A giraffe rides a bicycle."])
    assert "Nothing in" in capsys.readouterr().out
    main(["search", index.url, CLIPS["bottle"], "--json", "--out", str(tmp_path), "--export", "cvat"])
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / "search.json").read_text())
    assert "a bottle" in (tmp_path / "0001/cvat.xml").read_text()
    assert "<video" in (tmp_path / "index.html").read_text()


def test_an_index_of_other_models_is_refused(index, tmp_path):
    layout = describe(1, encoder="google/siglip-base-patch16-224")
    run = Run(str(tmp_path), load_config("shipped"), layout, [], "id", "store")
    run.save()
    run.write_checkpoint(BEST, run.new_model().state_dict(), {})
    with pytest.raises(UserError, match=r"made with .*siglip2-base.* needs .*siglip-base"):
        Index(index.url, run.url)
