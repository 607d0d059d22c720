"""Read the release's proposals and segment features."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import h5py
import numpy as np

from vog import files
from vog.asrl.release import FRAMES, damaged, parsing
from vog.data.schema import Features, Layout
from vog.errors import UserError

SEGMENT_FOLDER = "anet/rgb_motion_1d"
SEGMENT_ROWS_PER_SECOND = 2
AXES = 3, 2, 2  # of the arrays in a clip's `feature_files`
_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Setting:
    proposals: int
    box_file: str
    folder: str


SETTINGS = {
    "gt5": Setting(5, "anet/anet_detection_vg_fc6_feat_gt5_rois.h5", "anet/fc6_feat_5rois"),
    "p100": Setting(100, "anet/anet_detection_vg_fc6_feat_100rois_resized.h5", "anet/fc6_feat_100rois"),
}


@dataclass
class Source:
    """Where one clip's features are."""

    clip: str
    box_row: int
    times: list[float]
    urls: list[str]  # its proposals, and its video's appearance and motion


def feature_files(clip: str, video: str, setting: Setting) -> list[str]:
    stem = f"{SEGMENT_FOLDER}/{video.removeprefix('v_')}"
    return [f"{setting.folder}/{clip}.npy", f"{stem}_resnet.npy", f"{stem}_bn.npy"]


def read_array(url: str, axes: int) -> np.ndarray:
    fs, path = files.filesystem(url)
    opener = open if files.is_local(url) else fs.open  # NumPy reads a built-in file straight into the array
    with files.explained(url), parsing(url), opener(path, "rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.ndim != axes or array.dtype.kind != "f":
        raise damaged(url, f"it holds {array.dtype} of shape {array.shape}")
    return array


def header_fault(url: str, size: int, axes: int) -> str | None:
    """What a file's header and size show to be wrong with it, without reading its array."""
    fs, path = files.filesystem(url)
    with files.explained(url):
        head = io.BytesIO(fs.cat_file(path, start=0, end=min(size, _HEADER_BYTES)) if size else b"")
    try:
        with parsing(url):
            is_first = np.lib.format.read_magic(head) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
            shape, _, dtype = read(head)
        if len(shape) != axes or dtype.kind != "f":
            raise damaged(url, f"it holds {'a pickle' if dtype.hasobject else dtype} of shape {shape}")
        if size < (whole := head.tell() + math.prod(shape) * dtype.itemsize):
            raise damaged(url, f"it is cut short, at {size:,} of {whole:,} bytes")
    except UserError as error:
        return str(error)
    return None


@contextmanager
def open_boxes(url: str) -> Iterator[tuple[h5py.Dataset, np.ndarray]]:
    """The [clips, 10 P, 7] rows of box, frame, class and score, and how many of them each clip uses."""
    fs, path = files.filesystem(url)
    with files.explained(url), fs.open(path) as file:
        try:
            tables = h5py.File(file)
        except OSError as error:
            raise damaged(url, error) from None
        with tables:
            with parsing(url):
                rows, counts = tables["dets_labels"], tables["dets_num"][:]
            yield rows, counts


def _half(array: np.ndarray, url: str) -> np.ndarray:
    import torch  # its conversion is vectorised; NumPy's takes longer than reading the file

    if array.size and not max(array.max(), -array.min()) <= np.finfo(np.float16).max:
        raise damaged(url, "a value is not finite in 16 bits")
    return torch.from_numpy(array.astype(np.float32, copy=False)).half().numpy()


class FeatureReader:
    """Reads clips in turn. Those of one video should follow each other, as they share two files."""

    def __init__(self, box_url: str, layout: Layout) -> None:
        self.box_url, self.layout = box_url, layout
        self._video = lru_cache(2)(read_array)

    def read(self, source: Source, rows: np.ndarray) -> Features:
        """`rows` [N, 7] are the clip's rows in use in the proposal file."""
        layout, url = self.layout, source.urls[0]
        array = read_array(url, axes=3)
        if (array.shape[0] * array.shape[1], array.shape[2]) != (len(rows), layout.proposal_width):
            raise UserError(
                f"{url} has shape {array.shape}, but row {source.box_row} of {self.box_url} has {len(rows)} "
                f"proposals, and the other clips' are {layout.proposal_width} wide. Download both again."
            )
        real = np.flatnonzero(rows[:, :4].any(1))  # GT5 pads short clips with zeros and counts those too
        real = real[np.argsort(rows[real, 4], kind="stable")]
        counts = (rows[real, 4] == np.arange(FRAMES)[:, None]).sum(1, dtype=np.int32)
        if counts.sum() != len(real) or counts.max() > layout.proposals or not np.isfinite(rows).all():
            raise damaged(f"{self.box_url}, row {source.box_row},", "its frames or boxes are impossible")
        filled = np.arange(layout.proposals) < counts[:, None]

        def by_frame(flat: np.ndarray) -> np.ndarray:
            padded = np.zeros((*filled.shape, flat.shape[1]), flat.dtype)
            padded[filled] = flat[real]
            return padded

        features = by_frame(_half(array, url).reshape(len(rows), layout.proposal_width))
        table = by_frame(rows.astype(np.float32))
        return Features(features, self._segments(source), table[..., :4], table[..., 6], counts)

    def _segments(self, source: Source) -> np.ndarray:
        wanted = (np.array(source.times) * SEGMENT_ROWS_PER_SECOND).astype(int) - 1
        parts = []
        for url in source.urls[1:]:
            if not len(array := self._video(url, 2)):
                raise damaged(url, "it has no rows")
            parts.append(_half(array.take(wanted, axis=0, mode="clip"), url))
        segments = np.concatenate(parts, axis=1)
        if segments.shape[1] != self.layout.segment_width:
            cause = f"together they are {segments.shape[1]} wide, not {self.layout.segment_width}"
            raise damaged(" or ".join(source.urls[1:]), cause)
        return segments
