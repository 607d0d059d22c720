"""Small videos for tests."""

from fractions import Fraction

import av
import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from PIL import Image

from vog.perception.settings import DETECTOR, ENCODER, OUTLINER

needs_models = pytest.mark.skipif(
    not all(try_to_load_from_cache(name, "model.safetensors") for name in (DETECTOR, ENCODER, OUTLINER)),
    reason=f"run `hf download` for {DETECTOR}, {ENCODER} and {OUTLINER}",
)


def film(
    path,
    pictures,
    times=None,
    codec="libx264",
    pixels="yuv420p",
    turn=None,
    aspect=None,
    transfer=None,
    **options,
):
    """Ten frames a second, unless `times` says otherwise. `options` go to the container."""
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, 10)
        encoder = stream.codec_context
        encoder.width, encoder.height = pictures[0].size
        encoder.pix_fmt, encoder.gop_size = pixels, 5
        unit = encoder.time_base = Fraction(1, 100 if times else 10)
        if turn:
            stream.set_display_rotation(*turn)
        if transfer:
            encoder.color_trc = transfer
        if aspect:
            encoder.sample_aspect_ratio = aspect
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round(times[number] / unit) if times else number, unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


def counting(count, size=(64, 48)):
    """Pictures whose first row of pixels gives their number in binary."""
    bits = (np.arange(count)[:, None, None] >> np.arange(8) & 1).astype(np.uint8) * 255
    return [Image.fromarray(row).resize(size, Image.Resampling.NEAREST).convert("RGB") for row in bits]


def number_of(picture):
    bits = np.array(picture.convert("L").resize((8, 1), Image.Resampling.BOX))[0] > 127
    return int(bits @ 2 ** np.arange(8))
