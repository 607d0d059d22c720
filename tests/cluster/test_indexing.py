"""Indexing on two nodes, from S3 to S3, with the real networks."""

import json

import pytest
from films import film, needs_models
from servers import BIN, kill, start, wait_for
from staged import shots

from vog import files
from vog.data.store import Store
from vog.index.reader import Reader

pytestmark = [pytest.mark.cluster, needs_models]


def test_two_nodes_that_lose_one_make_the_index_that_one_makes(cluster, s3, tmp_path, request):
    for seed in range(6):
        film(tmp_path / "clip.mp4", shots(seed, count=2))
        files.write(f"s3://vog/videos/{seed}.mp4", (tmp_path / "clip.mp4").read_bytes())
    files.write("s3://vog/videos/bad.mp4", b"no video")

    def index(name):
        command = [BIN / "vog", "index", "s3://vog/videos", "--out", f"s3://vog/{name}", "--json"]
        reach = {"RAY_ADDRESS": cluster.address, "AWS_ENDPOINT_URL": s3.endpoint}
        process = start(command, tmp_path / name, env=cluster.environment | reach)
        request.addfinalizer(lambda: kill(process))
        return process

    def report(name, process):
        assert process.wait(1200) == 0, (tmp_path / name).read_text()
        return json.loads(next(x for x in (tmp_path / name).read_text().splitlines() if x.startswith("{")))

    two = index("two")
    wait_for(lambda: two.poll() is not None or files.listdir("s3://vog/two/entries"), 1200)
    kill(cluster.nodes[-1])
    assert len(files.listdir("s3://vog/two/entries")) < 6
    made = report("two", two)
    assert (made["videos"], list(made["unreadable"])) == (6, ["s3://vog/videos/bad.mp4"])
    assert report("one", index("one"))["id"] == made["id"] == Store("s3://vog/two").id
    assert Reader("s3://vog/two").chunks(range(5, 6), 48)[0].frames.tolist() == [0, 1]
