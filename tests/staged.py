"""Synthetic footage of coloured blocks on a textured ground, and a detector that finds them by colour."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

SIZE, RATE = (256, 144), 24
RED, GREEN, BLUE = range(3)


def texture(seed, size=SIZE, grain=8):
    coarse = np.random.default_rng(seed).uniform(30, 170, (size[1] // grain + 2, size[0] // grain + 2))
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC).clip(0, 200).astype(np.uint8)


def stage(seed, blocks=(), pan=0):
    """`blocks` are (colour, box), the last in front."""
    picture = np.repeat(texture(seed, (3 * SIZE[0], SIZE[1]))[:, pan : pan + SIZE[0], None], 3, axis=2)
    for colour, box in blocks:
        left, top, right, bottom = map(round, box)
        patch = picture[top:bottom, left:right]
        patch[:] = texture(colour, (right - left, bottom - top), 5)[..., None] * 0.7
        patch[..., colour] = 255
    return picture


def block(x, y, width=36, height=50):
    return np.array([x, y, x + width, y + height], float)


@dataclass
class Blocks:
    boxes: np.ndarray
    looks: np.ndarray  # one-hot colours
    tight: np.ndarray | None = None


def find_blocks(picture):
    pixels, boxes, colours = np.asarray(picture).astype(int), [], []
    for colour in range(3):
        mask = pixels[..., colour] - pixels.min(axis=2) > 60
        for x, y, width, height, area in cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]:
            if area > 100:
                boxes.append(block(x, y, width, height))
                colours.append(colour)
    return Blocks(np.array(boxes, np.float32).reshape(-1, 4), np.eye(3, dtype=np.float32)[colours])


def look_for_blocks(keyframes):
    return (find_blocks(key.picture) for key in keyframes)


def colour_scores(chunks, weights, width=4):
    """[K, width]: each region scores its colour's weight."""
    rows = [found.looks @ weights for chunk in chunks for found in chunk.regions]
    return np.array([np.pad(row, (0, width - len(row))) for row in rows])


def shots(*seeds, count=6):
    """Pictures of a shot for each seed, in which a red block moves."""
    return [
        Image.fromarray(stage(seed, [(RED, block(20 + 5 * n, 40))])) for seed in seeds for n in range(count)
    ]
