"""How an index is laid out, and each video's entry in it.

An index is a store with no sentences. Each clip is one keyframe, so no record is padded with empty frames.
The table `videos` gives each URL's content a key, and `chunks` groups the clips, in their order. What has a
value for every frame is too large to load whole, so it is in a file for each key, with a row group for each
chunk.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vog import files
from vog.data.shards import damaged
from vog.data.store import MANIFEST, Store
from vog.errors import UserError
from vog.perception.parts import Regions
from vog.tracking import chunks
from vog.video.decode import BadVideo, Video
from vog.video.sources import open_video

FOLDER = "entries"
VERSION = 1
VIEW_LEVELS = 127  # a keyframe's view is its `segment` as a unit vector, in bytes
SCHEMA = chunks.SCHEMA.append(pa.field("views", pa.large_binary()))


@dataclass(frozen=True)
class Known:
    """A video. Its `key` changes with its frames and their times, and not with its name."""

    video: str
    key: str
    width: int
    height: int
    duration: float

    @classmethod
    def of(cls, video: Video) -> Known:
        content = video.fingerprint(list(range(len(video)))).encode() + video.times.tobytes()
        key = hashlib.sha256(content).hexdigest()[:20]
        return cls(video.name, key, video.width, video.height, float(video.duration))

    def clip(self, frame: int) -> str:
        return f"{self.key}-{frame}"


def identify(url: str) -> Known | str:
    """The video, or why it cannot be read."""
    if url.encode(errors="replace").decode() != url:
        return f"{url!a} has a name that is not valid UTF-8. Rename it."
    try:
        return Known.of(open_video(url))
    except BadVideo as error:
        return str(error)


def open_index(url: files.Location) -> Store:
    if not files.exists(files.join(url, MANIFEST)):
        raise UserError(f"{url} is not a finished index. Check the path, or run `vog index` to its end.")
    store = Store(url)
    if "index" not in store.notes:
        raise UserError(f"{store.url} is a store for training, and not an index. `vog index` makes one.")
    if store.notes["index"] != VERSION:
        raise UserError(f"{store.url} was made by a newer vog. Upgrade vog.")
    return store


def videos_of(store: Store) -> list[Known]:
    return [Known(**row) for row in store.table("videos").drop_columns("clip").to_pylist()]


def entry_url(index: str, key: str) -> str:
    return files.join(files.subfolder(index, FOLDER), f"{key}.parquet")


@contextmanager
def writing(index: str, key: str) -> Iterator[pq.ParquetWriter]:
    """Give the writer one `row` at a time."""
    with (
        files.create(entry_url(index, key)) as file,
        pq.ParquetWriter(
            file,
            SCHEMA,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        ) as writer,
    ):
        yield writer


def row(chunk: chunks.Chunk[Regions]) -> pa.Table:
    segments = np.stack([found.segment for found in chunk.regions]).astype(np.float32)
    views = np.rint(segments * VIEW_LEVELS / np.linalg.norm(segments, axis=1, keepdims=True)).astype(np.int8)
    return chunks.to_table([chunk]).append_column("views", pa.array([views.tobytes()], pa.large_binary()))


def read(index: str, key: str, rows: Sequence[int] | None = None) -> pa.Table:
    """Those rows of an entry, or all."""
    url = entry_url(index, key)
    filesystem, path = files.filesystem(url)
    if not files.exists(url):
        raise damaged(url, "it is missing")
    with files.explained(url), filesystem.open(path, "rb", cache_type="none") as file:
        try:
            entry = pq.ParquetFile(file, page_checksum_verification=True)
            return entry.read_row_groups(rows or range(entry.num_row_groups), use_threads=False)
        except (pa.ArrowException, OSError) as error:
            if type(error) is OSError and error.errno:  # the disk's or the server's, and not Parquet's
                raise
            raise damaged(url, "it is truncated or altered") from None
