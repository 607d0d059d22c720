"""Input past a limit is refused by a process that has little memory and little CPU time."""

import gzip
import json
import resource
import subprocess
import sys

import pytest
from factories import random_records

from vog import documents
from vog.data.schema import Layout
from vog.data.writer import check_records
from vog.errors import UserError
from vog.language.labeller import check_sentence

ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


def refusal(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [sys.executable, "-m", "vog", *map(str, arguments)]
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr[-2000:]
    return result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 500_000, "20 levels"),
        (ALIASES, "limit of 10000"),
        (MERGES, "limit of 10000"),
        ("a: &a [*a]", "recursive"),
        ("a: [" + "1," * 400_000 + "]", "10,000 entries"),
        ("#" * 2_000_000, "1 MB"),
        ("a." * 400 + "a: 1", "20 levels"),
        ("base: [r.yaml, r.yaml]", "its own base"),
        ("model: {lstm_width: 1000000}", "1 to 8192"),
        ("model: {objects: {layers: 1000000}}", "0 to 64"),
    ],
    ids=lambda text: text[:20],
)
def test_recipes(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    assert message in refusal("train", tmp_path / "r.yaml", "--data", "none", "--out", tmp_path / "run")


def test_a_huge_text_file_is_not_read(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(1 << 34)
    assert "1024 MB" in refusal("data", "check", tmp_path)


def test_a_store_of_impossible_shape(tmp_path):
    layout = vars(Layout({}, 1, 1, 1, 1)) | {"proposals": 10**9}
    manifest = {"format": "vog-store", "version": 1, "id": "", "layout": layout, "notes": {}}
    manifest |= {"vocabulary": None, "files": {}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert "from 1 to 1000" in refusal("data", "check", tmp_path)


def test_long_lines_and_gzip_bombs(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"{}\n" + b" " * (documents.MAX_LINE + 1), 1))
    with pytest.raises(UserError, match="line 2 is longer than"):
        list(documents.read_jsonl(str(tmp_path / "a.gz")))
    with pytest.raises(UserError, match="limit of 1 MB"):
        documents.read_text(str(tmp_path / "a.gz"), 1 << 20)


def test_sentences_and_roles():
    for sentence, message in ("a " * 1001, "limit is 2000"), ("[ARG0: a] " * 33, "limit is 32"):
        with pytest.raises(UserError, match=message):
            check_sentence(sentence)
    clips, queries, _ = random_records(Layout({}, 1, 1, 1, 1), 1)
    queries[0].roles *= 11
    with pytest.raises(UserError, match="limit is 32"):
        check_records(clips, queries, 1)
