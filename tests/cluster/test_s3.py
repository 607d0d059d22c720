import errno
import os
import pickle
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from factories import random_records, random_store, write_store

from vog import files, folders, locks
from vog.data import node_copy
from vog.data.check import check
from vog.data.gather import gather
from vog.data.node_copy import local_copy
from vog.errors import UserError

pytestmark = pytest.mark.cluster
GROUPS = np.array([[0, 19, -1], [7, 7, 3]])


@pytest.fixture
def store(s3):
    return random_store(f"s3://vog/{uuid.uuid4().hex} [é]", 20)


def contents(url):
    fs, path = files.filesystem(url)
    return {key: fs.cat_file(key) for key in fs.find(path)}


@pytest.mark.parametrize("proposals", ["all", "gt5"])
def test_s3_and_its_copy_give_the_batches_of_a_local_store(store, tmp_path, proposals):
    local = random_store(tmp_path, 20)
    assert check(store.url)["id"] == local.id
    for other in store, local_copy(store):
        np.testing.assert_equal(gather(other, GROUPS, proposals), gather(local, GROUPS, proposals))


def test_files_are_listed_and_removed_by_their_exact_names(s3):
    for name in "a/x", "a/sub/y", "ab/x":
        files.write(f"s3://vog/names/{name}", b"1")
    assert files.listdir("s3://vog/names/a") == ["sub", "x"]
    for name in "a/[x]", "a/sub/y", "a":
        files.remove(f"s3://vog/names/{name}")
    assert sorted(contents("s3://vog/names")) == ["vog/names/a/x", "vog/names/ab/x"]


def test_a_second_command_is_refused_and_a_killed_one_does_not_block(store, monkeypatch):
    code = "import sys, vog.locks\nwith vog.locks.writing(sys.argv[1]): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, store.url], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(UserError, match="Another vog command is writing"):
            random_store(store.url, 20)
        first.kill()
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    assert random_store(store.url, 10).id == store.id
    assert not [key for key in contents(store.url) if "/." in key]


def test_a_store_opens_whole_wherever_a_rewrite_stops(store, monkeypatch):
    clips, queries, features = random_records(store.layout, 20)
    queries[0].split, states, move = "test", [], files.move
    monkeypatch.setattr(files, "move", lambda *urls: (states.append(check(store.url)["id"]), move(*urls)))
    new = write_store(store.url, store.layout, clips[:1], queries[:1], features)
    assert states == [new.id] * 2 and new.id != store.id


def test_a_commit_replaces_our_files_alone(s3):
    out = "s3://vog/commit [é]"
    for result in ["result.json", "0/a", "1/a"], ["result.json", "1/a"]:
        with folders.committing(out, "ground", last="result.json") as draft:
            for name in result:
                files.write(files.join(draft, name), b"%d" % len(result))
        files.write(files.join(out, "0/notes"), b"mine")
    left = {key.split("/", 2)[2]: data for key, data in contents(out).items() if ".vog-ground" not in key}
    assert left == {"result.json": b"2", "1/a": b"2", "0/notes": b"mine"}


def test_a_store_is_copied_once_however_many_ask(store, monkeypatch):
    fetched, verify = [], node_copy.verify
    monkeypatch.setattr(node_copy, "verify", lambda url, *a, **k: (fetched.append(url), verify(url, *a, **k)))
    with ThreadPoolExecutor(4) as pool:
        (url,) = {copy.url for copy in pool.map(local_copy, [store] * 4)}
    assert files.is_local(url)
    assert sorted(fetched) == sorted(files.join(store.url, name) for name in store.files)


def test_a_copy_travels_to_other_nodes_as_its_original(store):
    assert pickle.loads(pickle.dumps(local_copy(store))).url == store.url


def test_a_store_that_does_not_fit_is_not_copied(store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10_000))
    assert local_copy(store) is None


@pytest.mark.parametrize("harm", ["truncated", "altered"])
def test_a_damaged_shard_is_named_and_never_copied(store, harm):
    shard, at = files.join(store.url, store.clips["shard"][3].as_py()), store.clips["offset"][3].as_py()
    data = files.read(shard)
    files.write(shard, data[:at] + (b"" if harm == "truncated" else bytes([data[at] ^ 1]) + data[at + 1 :]))
    for read in lambda: local_copy(store), lambda: gather(store, GROUPS):
        with pytest.raises(UserError, match=f"{Path(shard).name} is damaged.*{harm}"):
            read()
    files.write(shard, data)
    assert check(local_copy(store).url)["id"] == store.id


def test_a_disk_that_fills_during_the_copy_is_named(store, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="the disk is full"):
        patch.setattr(os, "fsync", full)
        local_copy(store)
    assert check(local_copy(store).url)["id"] == store.id


def test_a_write_is_tried_before_training(s3, store):
    reader = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": s3.secret}
    command = [sys.executable, "-m", "vog", "train", "demo", "--data", store.url, "--out", "s3://vog/denied"]
    result = subprocess.run(command, env=os.environ | reader, capture_output=True, text=True)
    assert (
        result.stderr.startswith("vog: Cannot write s3://vog/denied/") and "S3 credentials" in result.stderr
    )


@pytest.mark.parametrize(
    ("settings", "bucket", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "vog", "credentials are missing or were refused"),
        ({"AWS_ACCESS_KEY_ID": "wrong-key"}, "vog", "credentials are missing or were refused"),
        ({}, "absent", "the bucket does not exist"),
    ],
)
def test_a_refused_request_names_its_cause_and_no_credential(s3, store, settings, bucket, message):
    before, url = contents(store.url), store.url.replace("vog", bucket, 1)
    for command in ["check", url], ["synth", url, "--clips", "20"]:
        result = subprocess.run(
            [sys.executable, "-m", "vog", "data", *command],
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 2
        assert message in result.stderr and result.stderr.count("\n") == 1
        assert not any(secret in result.stderr for secret in (s3.key, s3.secret, *settings.values()))
    assert contents(store.url) == before
