"""Locks, commits, versioned documents and progress: what every command that writes is built on."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from faults import assert_survives, visible

from vog import files, folders, locks, progress
from vog.errors import UserError
from vog.formats import Damaged, Format

OLD = {"result.json": b"old", "overlay.mp4": b"old", "0/a": b"old", "1/a": b"old"}
NEW = {"result.json": b"new", "sheet.jpg": b"new", "1/a": b"new", "2/deep/a": b"new"}


def commit(out, result, **options):
    with folders.committing(out, "ground", last="result.json", **options) as draft:
        for name, data in result.items():
            files.write(files.join(draft, name), data)


def refuse(number):
    def call(*arguments, **options):
        raise OSError(number, os.strerror(number))

    return call


def test_a_commit_leaves_the_old_result_or_the_new_and_keeps_others_files(tmp_path):
    commit(tmp_path, OLD)
    (tmp_path / "1/notes").write_bytes(b"mine")
    assert assert_survives(lambda: commit(tmp_path, NEW), tmp_path) > 20
    assert visible(tmp_path) == NEW | {"1/notes": b"mine"}
    assert {path.name for path in tmp_path.iterdir()} == {".vog-ground", "result.json", "sheet.jpg", "1", "2"}
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_a_first_commit_leaves_nothing_or_all(tmp_path):
    assert_survives(lambda: commit(tmp_path / "out", OLD), tmp_path / "out")


def test_without_links_results_never_mix_and_a_part_lacks_its_last_file(tmp_path, monkeypatch):
    monkeypatch.setattr("os.symlink", refuse(errno.EPERM))
    commit(tmp_path, OLD)
    assert_survives(
        lambda: commit(tmp_path, NEW),
        tmp_path,
        between=lambda left: "result.json" not in left and len(set(left.values())) <= 1,
    )


def test_the_injection_catches_a_command_that_replaces_files_one_by_one(tmp_path):
    with pytest.raises(AssertionError, match="neither the old state nor the new"):
        assert_survives(lambda: [files.write(tmp_path / name, b"") for name in "ab"], tmp_path)


def test_inputs_and_others_files_are_not_replaced(tmp_path):
    commit(tmp_path, OLD)
    with pytest.raises(UserError, match=r"overlay\.mp4 is an input"):
        commit(tmp_path, NEW, inputs=[tmp_path / "0/../overlay.mp4"])
    (tmp_path / "sheet.jpg").write_bytes(b"mine")
    with pytest.raises(UserError, match=r"sheet\.jpg is in the way"):
        commit(tmp_path, NEW)
    assert visible(tmp_path) == OLD | {"sheet.jpg": b"mine"}


def test_a_file_that_the_user_has_corrected_is_not_replaced(tmp_path):
    def write(name):
        with folders.committing(tmp_path, "ground") as draft:
            files.write(files.join(draft, name), b"as found")

    write("cvat.xml")
    (tmp_path / "cvat.xml").write_text("corrected")
    for name in "cvat.xml", "other.json":
        with pytest.raises(UserError, match=r"cvat\.xml was changed"):
            write(name)
    (tmp_path / "cvat.xml").rename(tmp_path / "mine.xml")
    write("cvat.xml")
    assert (tmp_path / "mine.xml").read_text() == "corrected"


def test_parts_and_the_unlisted_files_of_an_older_vog(tmp_path):
    for name in ".vog-ground", "a.csv", "a-old.png", "notes":
        (tmp_path / name).touch()
    commit(tmp_path, {"b.csv": b"b"}, part="b")
    commit(tmp_path, {"a.csv": b"a"}, part="a", unlisted=r"a\.csv|a-\w+\.png")
    assert visible(tmp_path) == {"a.csv": b"a", "b.csv": b"b", "notes": b""}


def test_clutter_leaves_a_folder_empty(tmp_path):
    for name in ".DS_Store", "._a", "Thumbs.db":
        (tmp_path / name).touch()
    assert not folders.require_ours(tmp_path, "a run", "run.json")
    (tmp_path / ".env").touch()
    with pytest.raises(UserError, match="is not a run"):
        folders.require_ours(tmp_path, "a run", "run.json")


def test_a_second_process_is_refused_until_the_first_is_killed(tmp_path):
    code = "import sys, vog.locks\nwith vog.locks.writing(sys.argv[1]): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(UserError, match="Another vog command is writing"), locks.writing(tmp_path):
            pass
        first.send_signal(signal.SIGKILL)
    with locks.writing(tmp_path), locks.writing(tmp_path), locks.writing(tmp_path / "new/run"):
        pass
    assert not list(tmp_path.iterdir())


@pytest.fixture
def leases(monkeypatch):
    monkeypatch.setattr("fcntl.flock", refuse(errno.ENOSYS))
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.5)


def test_of_commands_that_start_together_one_gets_the_lease(tmp_path, leases):
    with ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        tries = [pool.submit(locks._acquire, str(tmp_path)) for _ in range(3)]
        winners = [stack.push(one.result()) for one in tries if not isinstance(one.exception(), locks.Busy)]
        assert len(winners) == 1
    assert not list(tmp_path.iterdir())


def test_a_lease_that_stands_still_is_taken_and_its_holder_writes_no_more(tmp_path, leases, monkeypatch):
    monkeypatch.setattr(locks._Lease, "_keep", lambda self: None)
    with locks.writing(tmp_path):
        files.write(tmp_path / "a", b"first")
        locks._Lease(str(tmp_path))._outwait_others()
        with pytest.raises(UserError, match="took over"):
            files.write(tmp_path / "a", b"late")
    assert visible(tmp_path) == {"a": b"first"}


def test_a_document_is_upgraded_and_no_flipped_bit_changes_it(tmp_path):
    path = tmp_path / "a.json"
    ours = Format("vog-test", [lambda old: old | {"b": old["a"] + 1}], checksum_since=2)
    path.write_text(json.dumps({"format": "vog-test", "version": 1, "a": 1}))
    ours.write(path, fields := ours.read(path))
    assert fields == ours.read(path) == {"a": 1, "b": 2}
    data = path.read_bytes()
    for bit in range(8 * len(data)):
        path.write_bytes((int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)))
        with pytest.raises(UserError, match=r"a\.json"):
            ours.read(path)
    path.write_text(json.dumps({"format": "vog-test", "version": 1}))
    with pytest.raises(Damaged, match="entry is missing"):
        ours.read(path)


def test_a_log_gets_a_few_plain_lines_with_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0.01)
    for _ in progress.bar(range(9), desc="Extracting", unit="clip", mininterval=0):
        time.sleep(0.01)
    log = capsys.readouterr().err
    assert log.startswith("Extracting: ") and log.endswith(" left\n") and " of 9 clips" in log
    assert log.count("\n") == 1 and "\r" not in log
