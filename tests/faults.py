"""Kill a command, or fill the disk, at each of its writes in turn.

Python's audit events tell of every file that is opened for writing, renamed, linked or removed, so a write
that is added later is covered too. A kill is a copy of the folder as it is just before a write: one run gives
them all, and no clean-up code can tidy them. Only this process is watched, and not Ray's workers.
"""

import errno
import os
import re
import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from vog.errors import UserError

# The place of the changed path among each event's arguments.
_NEED_SPACE = {"open": 0, "os.mkdir": 0, "os.link": 1, "os.symlink": 1, "fsync": 0}
_EVENTS = _NEED_SPACE | {"os.rename": 1, "os.remove": 0, "os.rmdir": 0, "os.truncate": 0}
_watchers = []


def _audit(event, arguments):
    if _watchers and event in _EVENTS:
        _watchers[-1](event, arguments)


sys.addaudithook(_audit)


@contextmanager
def watching(folder, before_write):
    """Call `before_write(event, path)` before each change under `folder`."""
    turn, busy, opened = threading.RLock(), [], []

    def watch(event, arguments):
        path = arguments[_EVENTS[event]]
        if isinstance(path, int) or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        path = Path(os.fsdecode(path)).absolute()
        if path.is_relative_to(folder) and not (event == "os.mkdir" and path.exists()):
            with turn:
                if not busy:
                    busy.append(True)
                    opened.extend([path] * (event == "open"))
                    try:
                        before_write(event, path)
                    finally:
                        busy.clear()

    def watched_fsync(descriptor):  # where a disk that filled during the file's writes shows at the latest
        for path in opened[::-1]:
            if path.exists() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                watch("fsync", [path])
                break

    _watchers.append(watch)
    try:
        with mock.patch("os.fsync", watched_fsync):
            yield
    finally:
        _watchers.pop()


def visible(folder):
    """The bytes of each file that a user sees, by its path."""
    paths = {path.relative_to(folder): path for path in Path(folder).rglob("*") if path.is_file()}
    return {
        str(name): path.read_bytes() for name, path in paths.items() if not re.search(r"(^|/)\.", str(name))
    }


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, target, symlinks=True)


def _signature(folder):
    """Equal for two folders that differ only in the random names and the bytes of unfinished files."""
    return frozenset(
        str(path.parent)
        if path.suffix == ".partial"
        else (str(path), path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    )


def interruptions(command, folder):
    """Leave `folder` as each kill and each full disk would, and yield what happened. Repeats are left out.

    Each time the command starts from the folder as it is now. A full disk must give a UserError that says so.
    """
    folder = Path(folder).resolve()
    with tempfile.TemporaryDirectory() as name:
        start, kills, needs, seen = Path(name, "start"), [], [], set()
        _copy(folder, start)

        def is_new():
            signature = _signature(folder)
            return signature not in seen and not seen.add(signature)

        def keep(event, path):
            if event in _NEED_SPACE:
                needs.append(f"{event} of {path}")
            if is_new():
                kills.append(f"a kill before {event} of {path}")
                _copy(folder, Path(name, str(len(kills))))

        with watching(folder, keep):
            command()
        assert needs, f"the command wrote nothing in {folder}"
        for number, what in enumerate(kills, 1):
            _copy(Path(name, str(number)), folder)
            yield what
        for number, what in enumerate(needs):
            _copy(start, folder)
            try:
                with watching(folder, _full_after(number)):
                    command()
            except UserError as error:
                assert "disk is full" in str(error), f"a full disk at {what}: {error}"
            if is_new():
                yield f"a full disk at {what}"


def _full_after(writes):
    room = iter(range(writes))

    def write(event, path):
        if event in _NEED_SPACE and next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    return write


@mock.patch("os.fsync", lambda descriptor: None)  # no power is cut here, and syncing takes most of the time
def assert_survives(command, folder, state=visible, between=lambda state: False):
    """After each interruption `state(folder)` is the old or the new, and a rerun makes it the new.

    A state that raises UserError counts as None. `between` accepts others, such as an earlier checkpoint.
    Returns the number of different interruptions.
    """

    def now():
        with suppress(UserError):
            return state(folder)

    with tempfile.TemporaryDirectory() as name:
        old = now()
        _copy(Path(folder), Path(name, "start"))
        command()
        new = state(folder)
        assert new != old, "the command changed nothing"
        _copy(Path(name, "start"), Path(folder))
    count = 0
    for what in interruptions(command, folder):
        left = now()
        assert left in (old, new) or between(left), f"{what} left neither the old state nor the new"
        command()
        assert state(folder) == new, f"after {what}, a rerun gave another result"
        count += 1
    return count
