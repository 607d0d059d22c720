"""A video in a file that FFmpeg reads. Frames and their numbers are those of the ffmpeg program."""

import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from vog.video.decode import Mode, Pixels, Size, Turn, Video, unreadable
from vog.video.packets import Timeline, decode, demux, open_stream
from vog.video.tones import HIGH_DYNAMIC_RANGE, tone_map

HELD_SECONDS = 1  # as in a player, the last good picture stands in for damaged ones, but for no longer
NEAR_FRAMES = 16  # it is quicker to decode so many than to seek past them

Decoded = Generator[tuple[int, av.VideoFrame]]


class VideoFile(Video):
    url: str

    def __init__(self, url: str, fps: float | None = None) -> None:
        line = Timeline(url, fps)
        stored = round(line.first.width * line.aspect), line.first.height
        super().__init__(url, stored, _turn(line.first), line.times, line.duration)
        toned = line.first.color_trc in HIGH_DYNAMIC_RANGE
        self._packets_digest = line.digest + " tone-mapped" * toned
        self._places, self._keys, self._landmarks = line.places, line.keys, line.landmarks
        # Frames at which decoding can start.
        self._entries = np.flatnonzero(np.isin(line.places, list(line.keys)))
        self._number_of = np.full(line.places.max() + 1, -1)  # by place, the first frame that it gives
        self._number_of[line.places[::-1]] = np.arange(len(self))[::-1]

    def _digest(self, numbers: list[int]) -> str:
        return self._packets_digest

    def _stored(self, numbers: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
        decoded: Decoded | None = None
        held = ahead = None  # (number, frame)
        try:
            for wanted in numbers:
                entry = int(np.searchsorted(self._entries, wanted, side="right")) - 1
                skips: object = held and entry >= 0 and self._entries[entry] > held[0] + NEAR_FRAMES
                if decoded is None or held is None or wanted < held[0] or skips:
                    if decoded:
                        decoded.close()
                    decoded = self._decode_before(wanted, entry)
                    held, ahead = next(decoded), None
                while held[0] < wanted and (ahead := ahead or next(decoded, None)) and ahead[0] <= wanted:
                    held, ahead = ahead, None
                if self.times[wanted] - self.times[held[0]] > HELD_SECONDS:
                    raise unreadable(self.url, f"it is damaged after {self.times[held[0]]:.2f} seconds")
                yield wanted, _Picture(held[1])
        finally:
            if decoded:
                decoded.close()

    def _decode_before(self, wanted: int, entry: int) -> Decoded:
        """Frames from `wanted` or earlier. A keyframe may need some frames more to give a whole picture."""
        nearest = self._entries[max(entry - 2, 1) : entry + 1][::-1]
        for place in *self._places[nearest].tolist(), 0:
            decoded = self._decode_from(place)
            if (first := next(decoded, None)) and first[0] <= wanted:
                yield first
                yield from decoded
                return
            decoded.close()
        raise unreadable(self.url, "its frames do not decode")

    def _decode_from(self, place: int) -> Decoded:
        for seek in True, False:
            with open_stream(self.url) as stream:
                stream.codec_context.thread_type = "AUTO"
                packets = self._seek(stream, place) if seek and place else enumerate(demux(stream))
                if packets is None:
                    continue
                number = -1
                for frame in decode(stream, ((at, packet) for at, packet in packets if at >= place)):
                    if number + 1 < len(self) and frame.pts in (None, self._places[number + 1]):
                        number += 1
                    elif (frame.pts or 0) < len(self._number_of) and self._number_of[frame.pts or 0] > number:
                        number = int(self._number_of[frame.pts or 0])
                    else:
                        continue
                    yield number, frame
                return

    def _seek(self, stream: av.VideoStream, place: int) -> Iterator[tuple[int, av.Packet]] | None:
        """Packets from `place` or earlier, if the seek lands on one that is known to be there."""
        with suppress(av.FFmpegError):
            stream.container.seek(self._keys[place], stream=stream)  # type: ignore[attr-defined]
            packets = demux(stream)
            for packet in islice(packets, place + 1):
                if (found := self._landmarks.get((packet.pos or 0, packet.size))) is not None:
                    return enumerate(chain([packet], packets), found) if found <= place else None
        return None


def _turn(frame: av.VideoFrame) -> Turn:
    # The display matrix sends (x, y) to (ax + cy, bx + dy).
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    return Turn(transpose=abs(b) > abs(a), mirror=a + c < 0, flip=b + d < 0)


@dataclass
class _Picture(Pixels):
    frame: av.VideoFrame

    def array(self, size: Size, mode: Mode) -> np.ndarray:
        pixels = self._scaled(size, "rgb24" if mode == "RGB" else "gray", ColorRange.JPEG).to_ndarray()
        pale = mode == "RGB" and self.frame.color_trc in HIGH_DYNAMIC_RANGE
        return tone_map(pixels, self.frame.color_trc) if pale else pixels

    def yuv(self, size: Size) -> av.VideoFrame | None:
        plain = self.frame.format.name.startswith("yuv") and self.frame.color_trc not in HIGH_DYNAMIC_RANGE
        return self._scaled(size, "yuv420p", ColorRange.MPEG) if plain else None

    def _scaled(self, size: Size, pixels: str, levels: ColorRange) -> av.VideoFrame:
        scaler = _scaler(threading.get_ident(), size, pixels)
        scaled = scaler.reformat(self.frame, *size, pixels, dst_color_range=levels, threads=1)
        if scaled.planes[0].buffer_ptr != self.frame.planes[0].buffer_ptr:
            return scaled
        # These are the decoder's own pixels, which later frames refer to.
        copy = av.VideoFrame.from_ndarray(scaled.to_ndarray().copy(), pixels)
        copy.colorspace, copy.color_range = scaled.colorspace, levels
        return copy


@lru_cache(16)
def _scaler(thread: int, size: Size, pixels: str) -> VideoReformatter:
    """Setting one up costs as much as using it, and two threads cannot share it."""
    return VideoReformatter()
