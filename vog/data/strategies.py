"""The four ways to show a group of clips to a model (paper 3.1).

A strategy only places proposals in space and time, and says which of them share a scene:

    strategy    frames T    proposals a frame N    scenes
    svsq, sep   C * F       P                      one per clip
    temp        C * F       P                      one
    spat        F           C * P                  one
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def is_joined(strategy: str) -> bool:
    """Whether the clips become one video, so that the model cannot tell them apart."""
    return strategy in ("temp", "spat")


def to_frames(x: Tensor, strategy: str) -> Tensor:
    """[B, C, F, P, ...] -> [B, T, N, ...]"""
    return x.transpose(1, 2).flatten(2, 3) if strategy == "spat" else x.flatten(1, 2)


def to_clips(x: Tensor, strategy: str, clips: int) -> Tensor:
    """[B, T, N] -> [B, C, F, P]"""
    return x.unflatten(2, (clips, -1)).transpose(1, 2) if strategy == "spat" else x.unflatten(1, (clips, -1))


def to_scenes(x: Tensor, strategy: str, clips: int) -> Tensor:
    """[B, T, N, ...] -> [scenes, proposals of a scene, ...]"""
    return x.reshape(len(x) * (1 if is_joined(strategy) else clips), -1, *x.shape[3:])


def positions(boxes: np.ndarray, sizes: np.ndarray, strategy: str) -> np.ndarray:
    """Pixel boxes [B, C, F, P, 4] in clips of `sizes` [B, C, 2] -> x1, y1, x2, y2, time [B, C, F, P, 5].

    The unit is one clip, so a model means the same by a distance whatever the number of clips.
    """
    _, clips, frames, _, _ = boxes.shape
    placed = np.empty((*boxes.shape[:-1], 5), np.float32)
    placed[..., :4] = boxes / np.tile(sizes, 2)[:, :, None, None]
    placed[..., 4] = (np.arange(frames) / frames)[:, None]
    slot = np.arange(clips, dtype=np.float32)[:, None, None]
    if strategy == "spat":
        placed[..., 0] += slot
        placed[..., 2] += slot
    elif strategy == "temp":
        placed[..., 4] += slot
    return placed
