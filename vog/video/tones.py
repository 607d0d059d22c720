"""HDR pictures (BT.2100, PQ or HLG) as an ordinary screen shows them (BT.709)."""

from functools import cache

import numpy as np
from av.video.reformatter import ColorTrc
from PIL import Image, ImageFilter

HIGH_DYNAMIC_RANGE = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
WHITE_NITS = 203  # of paper, in HDR (BT.2408)
KNEE = 0.5  # light above this share of white is compressed, so that highlights keep their detail
STEPS = 33
LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def tone_map(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """uint8 [H, W, 3]"""
    return np.array(Image.fromarray(pixels).filter(_table(transfer)))


@cache
def _table(transfer: int) -> ImageFilter.Color3DLUT:
    """FFmpeg's scaler can do this too, but takes five seconds to set up."""
    signal = np.indices((STEPS,) * 3).reshape(3, -1).T[:, ::-1] / (STEPS - 1)  # red changes fastest
    nits = _pq_nits(signal) if transfer == ColorTrc.SMPTE2084 else _hlg_nits(signal)
    light = np.maximum(nits @ TO_BT709.T / WHITE_NITS, 0)
    brightest = np.maximum(light.max(axis=1, keepdims=True), KNEE)
    excess = (brightest - KNEE) / (1 - KNEE)
    light *= (KNEE + (1 - KNEE) * excess / (1 + excess)) / brightest
    return ImageFilter.Color3DLUT(STEPS, (light ** (1 / 2.4)).astype(np.float32))


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """On the reference screen of 1,000 nits."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return 1000 * (scene @ LUMINANCE)[:, None] ** 0.2 * scene
