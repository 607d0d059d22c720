"""What watching a video leaves: all that is needed to make tracks for any later sentence.

T is frames, K keyframes and N a keyframe's regions. A keyframe is a frame that the detector has seen.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

import numpy as np
import pyarrow as pa

LEVELS = 512  # a trail is rounded to this part of the picture's longer side
STRIPES = 6  # of a region, from top to bottom


class Regions(Protocol):
    """What tracking reads of a keyframe's regions."""

    @property
    def boxes(self) -> np.ndarray:
        """[N, 4] in pixels"""

    @property
    def looks(self) -> np.ndarray:
        """[N, D]: vectors that point alike for regions that look alike"""

    @property
    def tight(self) -> np.ndarray | None:
        """[N, 4] in pixels, or NaN: closer boxes of some regions' objects"""


@dataclass(frozen=True)
class Chunk[Found: Regions]:
    """Consecutive frames of one shot."""

    shot: int
    frames: np.ndarray  # [T] numbers
    times: np.ndarray  # [T] seconds
    change: (
        np.ndarray
    )  # [T] change of brightness (0 to 1) a second, that the camera's motion does not explain
    keyframes: np.ndarray  # [K] frame numbers
    regions: Sequence[Found]  # [K]
    trails: Sequence[bytes]  # [K] packed `Trail`s. An empty one says that no motion was measured


@dataclass(frozen=True)
class Trail:
    """Where the flow carries a keyframe's regions: back to the keyframe before, and on to the next.

    At a shot's ends it reaches the shot's first or last frame. It holds some of those frames, S in all.
    """

    size: tuple[int, int]  # the picture's width and height
    frames: np.ndarray  # [S] numbers
    shifts: np.ndarray  # [S, N, 4] pixels, to add to the regions' boxes
    motion: np.ndarray  # [N] each region's own speed, in picture sides a second
    colours: np.ndarray  # [N, STRIPES, 3] bytes: the mean colour in the middle of each stripe, as L*a*b*

    _HEADER = struct.Struct("<4i")

    def pack(self) -> bytes:
        levels = np.rint(self.shifts * LEVELS / max(self.size)).clip(-4 * LEVELS, 4 * LEVELS)
        moves = np.diff(levels, axis=0, prepend=0).astype("<i2").transpose(1, 2, 0)
        # Small numbers of either sign, with their high bytes apart, compress to half.
        planes = ((moves << 1) ^ (moves >> 15)).ravel().view(np.uint8).reshape(-1, 2).T
        parts = self.frames.astype("<i4"), self.motion.astype("<f2"), self.colours.astype(np.uint8), planes
        body = b"".join(part.tobytes() for part in parts)
        return self._HEADER.pack(*self.size, *self.shifts.shape[:2]) + pa.compress(body, "zstd", asbytes=True)

    @classmethod
    def unpack(cls, packed: bytes, regions: np.ndarray | slice = slice(None)) -> Trail:
        """Only the trails of `regions`."""
        width, height, length, count = cls._HEADER.unpack_from(packed)
        motion_at, colours_at, planes_at = accumulate([4 * length, 2 * count, 3 * STRIPES * count])
        body = pa.decompress(packed[cls._HEADER.size :], planes_at + 8 * length * count, "zstd", asbytes=True)
        planes = np.frombuffer(body, np.uint8, offset=planes_at).reshape(2, count, 4, length)
        low, high = planes[:, regions].astype(np.int16)
        folded = low | high << 8
        levels = ((folded >> 1) ^ -(folded & 1)).cumsum(axis=-1, dtype=np.float32)
        return cls(
            (width, height),
            np.frombuffer(body, "<i4", length),
            levels.transpose(2, 0, 1) * (max(width, height) / LEVELS),
            np.frombuffer(body, "<f2", count, motion_at)[regions].astype(np.float32),
            np.frombuffer(body[colours_at:planes_at], np.uint8).reshape(count, STRIPES, 3)[regions],
        )


SCHEMA = pa.schema(
    {
        "shot": pa.int32(),
        "frames": pa.list_(pa.int32()),
        "times": pa.list_(pa.float64()),
        "change": pa.list_(pa.float32()),
        "keyframes": pa.list_(pa.int32()),
        "trails": pa.list_(pa.binary()),
    }
)


def to_table(chunks: Sequence[Chunk[Regions]]) -> pa.Table:
    """A row for each chunk, with all but its regions."""
    return pa.table({name: [getattr(chunk, name) for chunk in chunks] for name in SCHEMA.names}, SCHEMA)


def from_table[Found: Regions](table: pa.Table, regions: Sequence[Sequence[Found]]) -> list[Chunk[Found]]:
    """`regions` holds those of each row's keyframes. Other columns are ignored."""
    return [
        Chunk(
            shot=table["shot"][row].as_py(),
            regions=found,
            trails=table["trails"][row].as_py(),
            **{
                name: table[name][row].values.to_numpy()
                for name in ("frames", "times", "change", "keyframes")
            },
        )
        for row, found in zip(range(len(table)), regions, strict=True)
    ]
