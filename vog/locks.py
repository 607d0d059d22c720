"""One command at a time writes to a folder.

On a disk the lock is the kernel's, which ends with its process. On S3, and on a disk that has no locks, it is
a lease: a file that its holder keeps rewriting, and that the next command removes once it has stood still.
"""

import errno
import fcntl
import os
import random
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from vog import files
from vog.errors import UserError

RENEW_SECONDS, LEASE_SECONDS = 2.0, 15.0
_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP

_depths: Counter[tuple[int, str]] = Counter()  # by process, since a forked child inherits this
_held: dict[tuple[int, str], ExitStack] = {}
_turn = threading.RLock()


class Busy(UserError):
    def __str__(self) -> str:
        return f"Another vog command is writing to {self.args[0]}. Wait for it to end, or stop it."


@contextmanager
def writing(url: files.Location) -> Iterator[None]:
    """Hold a folder, which need not exist, or raise Busy. A process may take the same folder again."""
    key = os.getpid(), files.absolute(url)
    with _turn:
        if not _depths[key]:
            _held[key] = _acquire(key[1])
        _depths[key] += 1
    try:
        yield
    finally:
        with _turn:
            _depths[key] -= 1
            if not _depths[key]:
                _held.pop(key).close()


def _acquire(url: str) -> ExitStack:
    files.refuse_writing(files.join(url, ""))
    with ExitStack() as stack:
        with files.explained(url, "write"):
            locked = files.is_local(url) and _lock_on_disk(Path(url), stack)
        if not locked:
            _Lease(url).take(stack)
        return stack.pop_all()


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def _lock_on_disk(folder: Path, stack: ExitStack) -> bool:
    """False if the file system has no locks, as some that clusters share."""
    path = folder / files.LOCK
    stack.callback(_remove_if_empty, list(takewhile(lambda new: not new.exists(), path.parents)))
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(str(folder)) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            path.unlink(missing_ok=True)
            return False
        with suppress(FileNotFoundError):  # its last holder may have removed the file since we opened it
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                stack.callback(path.unlink, missing_ok=True)
                return True


class _Lease:
    """Each command writes a file of its own and then looks for others, so of two at least one sees the other.

    That needs neither conditional writes, which some S3 servers ignore, nor clocks that agree.
    """

    def __init__(self, folder: str) -> None:
        self.folder, self.url = folder, files.join(folder, f"{files.LOCK}-{uuid.uuid4().hex}")
        self.renewed, self.ended, self.turn = 0.0, threading.Event(), threading.Lock()

    def take(self, stack: ExitStack) -> None:
        while True:
            self._outwait_others()
            self._write()
            if not self._others():
                break
            files.remove(self.url)
            time.sleep(random.SystemRandom().uniform(0, RENEW_SECONDS))
        files.guards[self.folder] = self._confirm
        threading.Thread(target=self._keep, daemon=True).start()
        stack.callback(self._release)

    def _others(self) -> dict[str, bytes]:
        """What each other lease holds now."""
        urls = {files.join(self.folder, name) for name in files.sizes(self.folder)} - {self.url}
        leases = {}
        for url in urls:
            if url.startswith(files.join(self.folder, f"{files.LOCK}-")):
                fs, path = files.filesystem(url)
                with files.explained(url), suppress(FileNotFoundError):
                    leases[url] = fs.cat_file(path)
        return leases

    def _outwait_others(self) -> None:
        if not (first := self._others()):
            return
        print(f"{self.folder} is locked. Waiting to see if its command still runs.", file=sys.stderr)
        for _ in range(round(2 * LEASE_SECONDS / RENEW_SECONDS)):  # in looks, so an outage does not count
            time.sleep(RENEW_SECONDS / 2)
            if not (now := self._others()):
                return
            if any(first.setdefault(url, mark) != mark for url, mark in now.items()):
                raise Busy(self.folder)
        for url in first:
            files.remove(url)

    def _write(self) -> None:
        started = time.monotonic()
        files.write(self.url, uuid.uuid4().hex.encode())
        self.renewed = started

    def _renew(self) -> None:
        with self.turn:
            if self.ended.is_set():
                return
            if not files.exists(self.url):
                raise UserError(
                    f"Another vog command took over {self.folder} while this one stood still, "
                    "so this one writes no more."
                )
            self._write()

    def _keep(self) -> None:
        while not self.ended.wait(RENEW_SECONDS):
            with suppress(UserError):  # the command's next write meets the same fault, and reports it
                self._renew()

    def _confirm(self) -> None:
        if time.monotonic() - self.renewed > LEASE_SECONDS / 2:
            self._renew()

    def _release(self) -> None:
        del files.guards[self.folder]
        self.ended.set()
        with self.turn, suppress(files.StorageError):  # a lease that stays runs out
            files.remove(self.url)
