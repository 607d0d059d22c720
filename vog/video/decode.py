"""Frames of a video as a player shows them: turned, with square pixels, timed from the first frame."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from vog import files
from vog.errors import UserError

MAX_PIXELS = 8192 * 8192
MISSING_SECONDS = 0.25  # a file that ends this much earlier than its header says was cut short


class BadVideo(UserError):
    """A fault of one video, which does not stop the others."""


class Video:
    """Opening reads every packet and decodes one: headers often lack a frame count or a duration."""

    def __init__(self, url: str) -> None:
        self.url = url
        with self._open() as container:
            self._index(container)
        with self._open() as container:
            self._measure(container)

    def frame_at(self, seconds: np.ndarray) -> np.ndarray:
        """The number of the frame on screen at each time."""
        return np.maximum(np.searchsorted(self.times, seconds + 1e-6, side="right") - 1, 0)

    def span(self, start: float | None, end: float | None) -> tuple[float, float]:
        """The part of a time range that the video covers."""
        first, last = start or 0.0, self.duration if end is None else min(end, self.duration)
        if not 0 <= first < last:
            raise BadVideo(
                f"{self.url}: nothing lies between start={start} and end={end}. "
                f"Give a start before the end, within the video's {self.duration:.2f} seconds."
            )
        return first, last

    def sample(self, start: float, end: float, count: int) -> np.ndarray:
        """Frame numbers at the midpoints of `count` equal parts, as in ActivityNet-Entities."""
        return self.frame_at(start + (np.arange(count) + 0.5) * (end - start) / count)

    def fingerprint(self, frames: list[int]) -> str:
        """Changes when the pictures of these frames do, and not with the file's name or date."""
        return hashlib.sha256(f"{self._digest} {self._geometry} {frames}".encode()).hexdigest()[:32]

    def read(self, frames: Iterable[int], size: tuple[int, int] | None = None) -> Iterator[Image.Image]:
        """The pictures of ascending frame numbers, which may repeat. `size` scales them."""
        with self._open() as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            decoded, frame, position = container.decode(stream), None, -1
            for wanted in frames:
                # One keyframe early: some containers land late, and open GOPs refer back.
                key = int(np.searchsorted(self._key_frames, wanted, side="right")) - 2
                if key > 0 and self._key_frames[key] > position:
                    container.seek(int(self._key_stamps[key]), stream=stream)
                    decoded = container.decode(stream)
                while position < wanted and (following := next(decoded, None)):
                    frame, position = following, position + 1
                    # Count from keyframes: in AVI, the others' timestamps can be out of order.
                    if frame.key_frame and frame.pts is not None:
                        position = int(np.searchsorted(self._stamps, frame.pts))
                if frame is None:
                    raise self._unreadable("its frames do not decode")
                yield self._picture(frame, size or (self.width, self.height))

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        filesystem, path = files.filesystem(self.url)
        # FFmpeg gets a file object and no protocols, so neither a name nor a playlist can send it elsewhere.
        options = {"protocol_whitelist": "none"}
        with files.explained(self.url):
            try:
                with (
                    filesystem.open(path, "rb") as file,
                    av.open(file, "r", container_options=options) as container,
                ):
                    yield container
            except (av.FFmpegError, OSError) as error:
                if not files.is_local(self.url) and not isinstance(error, av.FFmpegError | FileNotFoundError):
                    raise  # an outage, or refused credentials: no fault of this video
                raise self._unreadable(error.strerror or "no such file") from error

    def _unreadable(self, cause: str) -> UserError:
        return BadVideo(f"{self.url} cannot be read as a video: {cause}. Check the path, or copy it again.")

    def _index(self, container: InputContainer) -> None:
        streams = container.streams.video
        if not streams or av.stream.Disposition.attached_pic in streams[0].disposition:
            raise self._unreadable("it has no picture track")
        stream, digest = streams[0], hashlib.sha256()
        if stream.codec_context is None:
            raise self._unreadable("its codec is unknown")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise BadVideo(f"{self.url} has more pixels than 8192 x 8192. Scale it down.")
        shown, keys, reached, broken = [], [], 0.0, False
        for packet in container.demux():
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is None:
                continue
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream and not packet.is_discard:
                digest.update(packet)
                shown.append((stamp, packet.duration or 0))
                broken = packet.is_corrupt
                if packet.is_keyframe:
                    keys.append((stamp, stamp if packet.dts is None else packet.dts))
        if not shown or stream.time_base is None:
            raise self._unreadable("it has no timed frames")
        if broken or reached < (container.duration or 0) / av.time_base - MISSING_SECONDS:
            raise self._unreadable(f"it is cut short after {reached:.2f} seconds")
        self._stamps, lengths = np.array(sorted(shown)).T
        keys_shown, self._key_stamps = np.array(keys).reshape(-1, 2).T
        self._key_frames: np.ndarray = self._stamps.searchsorted(np.asarray(keys_shown))
        self.times = (self._stamps - self._stamps[0]) * float(stream.time_base)
        self.duration = float(self.times[-1] + max(lengths[-1], 1) * stream.time_base)
        self._digest = digest.hexdigest()

    def _measure(self, container: InputContainer) -> None:
        stream = container.streams.video[0]
        frame = next(container.decode(stream), None)
        if frame is None:
            raise self._unreadable("its frames do not decode")
        stored = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
        # The display matrix sends (x, y) to (ax + cy, bx + dy).
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        sideways = abs(b) > abs(a)
        steps = {
            Image.Transpose.TRANSPOSE: sideways,
            Image.Transpose.FLIP_LEFT_RIGHT: a + c < 0,
            Image.Transpose.FLIP_TOP_BOTTOM: b + d < 0,
        }
        self._turns = [step for step, needed in steps.items() if needed]
        self.width, self.height = stored[::-1] if sideways else stored
        self._geometry = [*stored, *map(int, self._turns)]

    def _picture(self, frame: av.VideoFrame, size: tuple[int, int]) -> Image.Image:
        width, height = size[::-1] if Image.Transpose.TRANSPOSE in self._turns else size
        picture = frame.to_image(width=width, height=height)
        for step in self._turns:
            picture = picture.transpose(step)
        return picture
