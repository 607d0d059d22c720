"""A verified copy of an S3 store on this node's disk, shared by all of its workers and trials."""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vog import files
from vog.data.shards import NODE_COPIES, verify
from vog.data.store import FORMAT, MANIFEST, Store
from vog.errors import UserError

SPARE = 0.1  # of the free space, left for Ray's logs and spilled objects


def _cache() -> Path:
    # Not under the home folder, which the nodes of a Slurm cluster share over the network.
    folder = Path(os.environ.get("VOG_CACHE") or tempfile.gettempdir(), NODE_COPIES)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise UserError(f"{folder} belongs to another user. Set VOG_CACHE to a folder of your own.")
    return folder


def local_copy(store: Store) -> Store | None:
    """The store itself if it is local, else this node's copy of it, or None if a copy does not fit."""
    if files.is_local(store.url) or files.is_hub(store.url):  # which has a cache of its own
        return store
    with files.explained("this node's copy of the store (set by VOG_CACHE)", "write"):
        folder = _cache() / hashlib.sha256(json.dumps(store.manifest).encode()).hexdigest()[:16]
        folder.mkdir(exist_ok=True)
        with (folder.parent / "lock").open("w") as lock:  # one for all stores, which share the free space
            fcntl.flock(lock, fcntl.LOCK_EX)
            for partial in folder.rglob(".*.partial"):  # left by a killed process
                partial.unlink()
            missing = [name for name in store.files if not (folder / name).exists()]
            if (
                sum(store.files[name]["bytes"] for name in missing)
                > (1 - SPARE) * shutil.disk_usage(folder).free
            ):
                return None

            def fetch(name: str) -> None:
                with files.create(str(folder / name)) as file:
                    verify(store.locate(name), store.files[name], copy_to=file)

            with ThreadPoolExecutor(16) as pool:
                list(pool.map(fetch, missing))
            if not (folder / MANIFEST).exists():
                FORMAT.write(folder / MANIFEST, store.manifest)
    copy = Store(str(folder))
    copy.origin = store.url
    return copy
