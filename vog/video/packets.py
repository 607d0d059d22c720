"""A video file's packets, which frame each one gives, and when that frame is shown.

A packet is known by its place in the file, never by its timestamp: clocks restart, wrap, and are missing.
"""

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import av
import numpy as np
from av.stream import Disposition

from vog import files
from vog.video.decode import check_size, open_file, unreadable

MISSING_SECONDS = 0.25  # a file that ends this much earlier than its header says was cut short
JUMP_SECONDS = 10  # the ffmpeg program takes a longer gap in a broadcast stream for a change of clock
ONE_FRAME_A_PACKET = {"h264", "hevc", "vp9", "av1"}  # older codecs have packets that give no frame
ANIMATIONS = {"gif", "apng", "webp_anim"}  # even their keyframes may build on earlier frames
CHECKED_FRAMES = 4


@contextmanager
def open_stream(url: str) -> Iterator[av.VideoStream]:
    # FFmpeg gets a file object and no protocols, so neither a name nor a playlist can send it elsewhere.
    options = {"protocol_whitelist": "none"}
    with open_file(url) as file:
        try:
            with av.open(file, "r", container_options=options) as container:
                yield _picture_track(url, container.streams.video)
        except av.FFmpegError as error:
            raise unreadable(url, str(error.strerror) if files.size(url) else "it is empty") from error


def _picture_track(url: str, streams: Iterable[av.VideoStream]) -> av.VideoStream:
    stream = next((one for one in streams if Disposition.attached_pic not in one.disposition), None)
    if stream is None:
        raise unreadable(url, "it has no picture track")
    if stream.codec_context is None:
        raise unreadable(url, "its codec is unknown")
    if Disposition.dependent in stream.disposition:
        raise unreadable(url, "it is a photo in tiles, whose name must end in .heic or .avif")
    check_size(url, stream.codec_context.width, stream.codec_context.height)
    return stream


def demux(stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in stream.container.demux(stream) if packet.size)  # type: ignore[attr-defined]


def decode(stream: av.VideoStream, packets: Iterable[tuple[int, av.Packet]]) -> Iterator[av.VideoFrame]:
    """A frame's `pts` is the place of its packet. Like the ffmpeg program, this passes over damage."""
    for place, packet in packets:
        packet.pts = place
        with suppress(av.InvalidDataError):
            yield from stream.codec_context.decode(packet)
    with suppress(av.InvalidDataError):
        yield from stream.codec_context.decode(None)


class Timeline:
    """Reads every packet, since headers often lack a frame count or a duration.

    Only decoding tells which frames there are. It is spared for a file whose timestamps are in perfect order.
    """

    places: np.ndarray  # [frames] the packet of each frame
    times: np.ndarray  # [frames]
    duration: float
    digest: str
    keys: dict[int, int]  # by place: the timestamp with which to seek a keyframe
    landmarks: dict[tuple[int, int], int]  # by byte position and size: the place of a keyframe
    first: av.VideoFrame
    aspect: float  # of a pixel

    def __init__(self, url: str, fps: float | None = None) -> None:
        with open_stream(url) as stream:
            shown, decoded, lengths, hidden, damaged = self._scan(url, stream)
            unit, codec = float(stream.time_base or 1), stream.codec_context.codec
            flags = av.format.Flags(stream.container.format.flags)
            predictable = codec.canonical_name in ONE_FRAME_A_PACKET or codec.intra_only
            reorders, self.aspect = stream.codec_context.has_b_frames, float(stream.sample_aspect_ratio or 1)
            if av.format.Flags.no_timestamps in flags:
                shown = decoded = np.arange(len(shown), dtype=float)
                lengths, unit = np.ones(len(shown)), 1 / float(fps or stream.guessed_rate or 25)
        timed = not np.isnan(shown).any()
        clock = _filled(decoded, lengths)
        stamps = shown if timed else clock
        repairs = _repairs(clock, lengths, unit) if av.format.Flags.ts_discont in flags else np.zeros(1)
        by_stamp = np.flatnonzero(~hidden)[np.argsort(stamps[~hidden], kind="stable")]
        orderly = (
            predictable
            and timed
            and not (damaged or repairs.any())
            and np.diff(stamps[by_stamp]).all()
            and not (reorders and (np.diff(stamps) > 0).all())  # those are the times of decoding
        )
        expected = by_stamp[:CHECKED_FRAMES]
        if orderly and np.array_equal(self._decode(url, CHECKED_FRAMES), expected):
            self.places = by_stamp
        else:
            self.places = self._decode(url, None)
        stamps = (stamps + repairs)[self.places]
        self.times = (np.sort(stamps) - stamps.min()) * unit
        self.duration = float(self.times[-1] + max(lengths[self.places[stamps.argmax()]], 1) * unit)
        if repairs.any() or len(self.places) != len(by_stamp):
            self.digest += " renumbered"  # stores of format 1 numbered frames by timestamp

    def _scan(
        self, url: str, stream: av.VideoStream
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]:
        """Of each packet: when it is shown and decoded (or NaN), for how long, and if an edit hides it."""
        rows, digest, container = array("d"), hashlib.sha256(), stream.container
        assert isinstance(container, av.container.InputContainer)
        self.keys, self.landmarks = {}, {}
        animated = stream.codec_context.name in ANIMATIONS
        reached, damaged, broken = 0.0, False, False
        for packet in container.demux():
            shown, decoded, length = packet.pts, packet.dts, packet.duration or 0
            if (stamp := decoded if shown is None else shown) is not None:
                reached = max(reached, (stamp + length) * float(packet.time_base))
            if packet.stream is not stream or not packet.size:
                continue
            if packet.is_keyframe and not animated:
                self.keys[place := len(rows) // 4] = (stamp if decoded is None else decoded) or 0
                if packet.pos is not None:
                    self.landmarks.setdefault((packet.pos, packet.size), place)
            if not packet.is_discard:
                digest.update(packet)
            broken = packet.is_corrupt
            damaged |= broken
            rows.extend(np.nan if x is None else x for x in (shown, decoded, length, packet.is_discard))
        if not rows:
            raise unreadable(url, "it has no frames")
        shown_at, decoded_at, lengths, hidden = np.array(rows).reshape(-1, 4).T
        # A broadcast stream has no header. Elsewhere, the last frame may not say how long it lasts.
        headless = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        stated = 0 if headless else (container.duration or 0) / av.time_base
        if broken or reached + MISSING_SECONDS + 1 / float(stream.guessed_rate or 25) < stated:
            raise unreadable(url, f"it is cut short after {reached:.2f} seconds")
        self.digest = digest.hexdigest()
        return shown_at, decoded_at, lengths, hidden > 0, damaged

    def _decode(self, url: str, most: int | None) -> np.ndarray:
        places = array("q")
        with open_stream(url) as stream:
            stream.codec_context.thread_type = "SLICE" if most else "AUTO"
            for frame in islice(decode(stream, enumerate(demux(stream))), most):
                if not places:
                    self.first = frame
                places.append(places[-1] if frame.pts is None else frame.pts)
        if not places:
            raise unreadable(url, "its frames do not decode")
        return np.array(places)


def _filled(stamps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A packet with no timestamp follows on from the one before it."""
    elapsed, known = np.cumsum(lengths) - lengths, ~np.isnan(stamps)
    if not known.any():
        return elapsed
    last_known = np.maximum.accumulate(np.where(known, np.arange(len(stamps)), known.argmax()))
    return stamps[last_known] + elapsed - elapsed[last_known]


def _repairs(clock: np.ndarray, lengths: np.ndarray, unit: float) -> np.ndarray:
    """What to add to each timestamp, so that time runs on where the clock jumps."""
    steps = np.diff(clock)
    gaps = steps - lengths[:-1]
    jumps = (steps < 0) | (gaps * unit > JUMP_SECONDS)
    return np.concatenate([[0], np.cumsum(np.where(jumps, -gaps, 0))])
