"""Feature shards: uncompressed Arrow IPC files with one record batch per clip, and a row per frame.

Every clip is padded to the same shape, so the body of its batch is one contiguous record of known layout.
Readers need only its offset, and never parse Arrow's metadata.
"""

import hashlib
import mmap
import os
import weakref
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from vog import files
from vog.data.schema import Layout
from vog.formats import Damaged

ADVICE = "Run the command that made the store again, or restore the file from a copy."
NODE_COPIES = f"vog-stores-{os.getuid()}"  # the folder of a node's copies of S3 stores
OPEN_FILES = 512
_BLOCK = 16 * 2**20
_ALTERED = "its checksum is wrong, so it was altered"


def record_type(layout: Layout) -> np.dtype:
    """A clip's record. Arrow starts each column at a multiple of 8 bytes."""
    frames, proposals = layout.frames, layout.proposals
    columns = {
        "features": np.dtype(("<f2", (frames, proposals, layout.proposal_width))),
        "segments": np.dtype(("<f2", (frames, layout.segment_width))),
        "boxes": np.dtype(("<f4", (frames, proposals, 4))),
        "scores": np.dtype(("<f4", (frames, proposals))),
        "counts": np.dtype(("<i4", (frames,))),
    }
    *offsets, size = np.cumsum([0] + [-(-column.itemsize // 8) * 8 for column in columns.values()]).tolist()
    return np.dtype(
        {"names": list(columns), "formats": list(columns.values()), "offsets": offsets, "itemsize": size}
    )


def _batch(record: np.ndarray) -> pa.RecordBatch:
    columns = {}
    for name in record.dtype.names or ():
        column = pa.array(record[name].reshape(-1))
        for width in reversed(record[name].shape[1:]):
            column = pa.FixedSizeListArray.from_arrays(column, width)
        columns[name] = column
    return pa.record_batch(columns)


def write_records(
    file: IO[bytes], layout: Layout, records: Iterable[tuple[str, np.ndarray]]
) -> list[dict[str, int]]:
    """Write (clip id, record) pairs as one Arrow file, and return each record's offset and checksum."""
    places = []
    with pa.ipc.new_file(file, _batch(np.zeros((), record_type(layout))).schema) as writer:
        for clip, record in records:
            writer.write_batch(_batch(record), custom_metadata={"clip": clip})
            places.append({"offset": file.tell() - record.nbytes, "crc32": zlib.crc32(record.tobytes())})
    return places


def verify(url: str, expected: dict[str, Any], copy_to: IO[bytes] | None = None) -> None:
    """Compare a file with its entry in the manifest, and copy it on the way if asked."""
    fs, path = files.filesystem(url)
    if not files.exists(url):
        raise damaged(url, "it is missing")
    if (size := files.size(url)) != expected["bytes"]:
        raise damaged(url, f"it is truncated or altered, with {size} bytes in place of {expected['bytes']}")
    digest = hashlib.sha256()
    for start in range(0, size, _BLOCK):
        with files.explained(url):
            block = fs.cat_file(path, start=start, end=min(start + _BLOCK, size))
        digest.update(block)
        if copy_to:
            copy_to.write(block)
    if digest.hexdigest() != expected["sha256"]:
        raise damaged(url, _ALTERED)


def damaged(url: str, cause: str) -> Damaged:
    advice = ADVICE
    if f"/{NODE_COPIES}/" in url:
        advice = "It is only this node's copy: delete it, and run the command again."
    elif files.is_hub(url):
        advice = "Remove your copy with `hf cache rm`, and if the fault stays, tell the repository's owner."
    return Damaged(f"{url} is damaged: {cause}. {advice}")


class _OpenShard:
    """A descriptor that stays open for as long as any thread reads through it."""

    def __init__(self, path: str) -> None:
        if not files.exists(path):
            raise damaged(path, "it is missing")
        with files.explained(path):
            self.descriptor = os.open(files.on_disk(path), os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)


class ShardReader:
    """Reads clips by row, from any thread. A clip's checksum is verified the first time that it is read."""

    def __init__(self, url: str, layout: Layout, clips: pa.Table) -> None:
        self.type = record_type(layout)
        self._local = files.is_local(url) or files.is_hub(url)
        self._urls = [files.join(url, shard) for shard in clips["shard"].to_pylist()]
        self._offsets, self._checksums = clips["offset"].to_pylist(), clips["crc32"].to_pylist()
        self._verified = [False] * len(clips)
        self._open = lru_cache(OPEN_FILES)(_OpenShard)

    def _verify(self, row: int, size: int, parts: Sequence[Any]) -> None:
        if size != self.type.itemsize:
            raise damaged(self._urls[row], "it is truncated")
        if not self._verified[row]:
            checksum = 0
            for part in parts:
                checksum = zlib.crc32(part, checksum)
            if checksum != self._checksums[row]:
                raise damaged(self._urls[row], _ALTERED)
            self._verified[row] = self._local  # each download is a new copy

    def _map(self, row: int) -> Any:
        shard, start = self._open(self._urls[row]), self._offsets[row]
        if os.fstat(shard.descriptor).st_size < start + self.type.itemsize:
            return b""
        return memoryview(mmap.mmap(shard.descriptor, 0, access=mmap.ACCESS_READ))[start:][
            : self.type.itemsize
        ]

    def _download(self, rows: Sequence[int]) -> list[bytes]:
        fs, _ = files.filesystem(self._urls[0])
        starts = [self._offsets[row] for row in rows]
        ends = [start + self.type.itemsize for start in starts]
        bodies = fs.cat_ranges([self._urls[row] for row in rows], starts, ends, on_error="return")
        for index, (row, body) in enumerate(zip(rows, bodies, strict=True)):
            if isinstance(body, Exception):
                if files.s3_code(body) != "InvalidRange":
                    with files.explained(self._urls[row]):
                        raise body
                bodies[index] = b""
        return bodies

    def records(self, rows: Sequence[int]) -> Iterable[np.ndarray]:
        """Each clip's record. A local one is memory-mapped, so only the parts that are used are read."""
        bodies = map(self._map, rows) if self._local or not rows else self._download(rows)
        for row, body in zip(rows, bodies, strict=True):
            self._verify(row, len(body), [body])
            yield np.frombuffer(body, self.type).reshape(())

    def read_into(self, rows: list[int], places: list[int], out: dict[str, np.ndarray]) -> None:
        """Put each column of clip `rows[i]` in `out[column][places[i]]`."""
        if not self._local:
            for place, record in zip(places, self.records(rows), strict=True):
                for name, array in out.items():
                    array[place] = record[name]
            return
        views = []  # of each column's bytes, and of the gaps that align them
        for name in self.type.names or ():
            size = self.type[name].itemsize
            views.append((out[name].reshape(-1).view(np.uint8).data, size))
            if gap := -size % 8:
                views.append((memoryview(bytearray(gap * len(out[name]))), gap))
        for row, place in zip(rows, places, strict=True):
            parts = [view[place * size : (place + 1) * size] for view, size in views]
            shard = self._open(self._urls[row])
            self._verify(row, os.preadv(shard.descriptor, parts, self._offsets[row]), parts)
