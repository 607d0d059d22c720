from pathlib import Path

import pytest
from browser import browser  # noqa: F401
from films import film
from PIL import Image, ImageColor
from results import SENTENCE, throwing

from vog.errors import UserError
from vog.report.drawing import role_colour
from vog.report.search import write_page
from vog.video.sources import open_video

MARKUP = '<img src=x onerror="document.title=1"> & {{ 7 * 7 }}'
# What the first clip shows at the man's left side, once it has played for a while.
PLAYED = """new Promise((resolve, reject) => {
    const video = document.querySelector('video'), pen = new OffscreenCanvas(480, 360).getContext('2d');
    video.onerror = () => reject(video.error.message);
    video.ontimeupdate = () => { video.ontimeupdate = null; video.pause(); video.currentTime = 0.25 };
    video.onseeked = () => {
        pen.drawImage(video, 0, 0);
        resolve([video.duration, ...pen.getImageData(18 * 3 + 1, 250, 1, 1).data]);
    };
    setTimeout(() => reject('it does not play'), 60000);
})"""


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    video = open_video(film(folder / f"{MARKUP}.mp4", [Image.new("RGB", (160, 120), "grey")] * 20))
    found, gone = throwing(video, f"{SENTENCE} </script>{MARKUP}"), str(folder / ("gone" * 30 + ".mp4"))
    hits = [
        found | {"start": 0.2, "end": 1.0, "score": 0.9},
        found | {"start": 3598, "end": 3600, "score": 0.8, "video": gone},
        found | {"start": 1.4, "end": 1.8, "score": 0.7},
    ]
    videos = {video.url: video.duration, gone: 3600, "no-hit.mp4": 5}
    return {"sentence": found["queries"][0]["sentence"], "index": MARKUP, "hits": hits, "videos": videos}


@pytest.fixture
def page(browser, search, tmp_path):  # noqa: F811
    browser.show(1280, "light")
    browser.open(Path(write_page(search, tmp_path)))
    return browser


def each(page, selector, expression):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')].map(node => {expression})")


def test_a_clip_plays_with_its_boxes_and_nothing_is_requested(page, tmp_path):
    duration, *colour, _ = page.evaluate(PLAYED)
    assert duration == pytest.approx(0.8)
    assert colour == pytest.approx(ImageColor.getrgb(role_colour("ARG0")), abs=35)
    assert page.requests() == {(tmp_path / "index.html").as_uri()}
    assert not page.faults()


def test_words_timelines_and_a_phone(page, search):
    assert each(page, "h1", "node.innerText") == [search["sentence"]]
    assert each(page, "h1 span", "node.title + node.innerText") == [
        "ARG0A man in a hat",
        "Vthrows",
        "ARG1a ball",
    ]
    assert each(page, ".name", "node.innerText")[0] == f"{MARKUP}.mp4"
    assert not each(page, "[onerror]", "1")
    assert "cannot be read" in each(page, "#hit2", "node.innerText")[0]
    assert "59:58.0 to 1:00:00.0" in each(page, "#hit2", "node.innerText")[0]
    shares = each(page, ".track a", "[node.hash, node.offsetLeft / node.parentNode.offsetWidth]")
    assert dict(shares) == pytest.approx({"#hit1": 0.1, "#hit3": 0.7, "#hit2": 0.98}, abs=0.005)
    page.show(360, "dark")
    assert not page.scrolls_sideways()
    assert page.brightness() < 64


def test_nothing_fits_and_only_its_own_page_is_replaced(search, tmp_path):
    for _ in range(2):
        page = Path(write_page(search | {"hits": []}, tmp_path))
        assert "Nothing fits" in page.read_text(encoding="utf-8")
    page.write_text("mine")
    with pytest.raises(UserError, match="is not a search page"):
        write_page(search, tmp_path)
