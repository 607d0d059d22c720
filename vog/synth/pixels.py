"""Draws a synthetic frame. Nothing is stored: the clip's id is enough."""

import numpy as np
from PIL import Image, ImageDraw

from vog.synth.scenes import ACTOR, BYSTANDER, GAITS, HEIGHT, VERBS, WIDTH, generator, scene


def _ring(radii: list[float], repeats: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, len(radii) * repeats, endpoint=False)
    return np.stack([np.sin(angles), -np.cos(angles)], axis=1) * np.tile(radii, repeats)[:, None]


_OUTLINES = {  # within [-1, 1] x [-1, 1]
    "circle": _ring([1], 48),
    "square": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * 0.92,
    "triangle": np.array([(0, -1), (1, 0.85), (-1, 0.85)]),
    "star": _ring([1.08, 0.55], 5) + np.array([0, 0.08]),
}
_INK = "#3b4252"
_FILLS = ("#f6c453", "#ffffff", "#c3c8d0")  # none is a role's colour
_OVERSAMPLING = 4  # Pillow does not smooth edges


def render(clip: str, frame: int, height: int = HEIGHT) -> Image.Image:
    seen = scene(clip)
    scale = _OVERSAMPLING * height / HEIGHT
    tint = tuple(int(value) for value in generator(clip, "backdrop").integers(214, 244, 3))
    image = Image.new("RGB", (round(WIDTH * scale), round(HEIGHT * scale)), tint)
    draw = ImageDraw.Draw(image)
    reach = -seen.heading * np.array([1.1, 1.1 + GAITS[VERBS[seen.verb].gait].step / 60])

    shapes = [((box[:2] + box[2:]) / 2, (box[2] - box[0]) / 2) for box in seen.boxes[frame] * scale]
    for centre, radius in shapes[:BYSTANDER]:
        for side in (-0.45, 0, 0.45):  # streaks behind a shape show its motion
            streak = centre + radius * np.column_stack([reach, [side, side]])
            draw.line(streak.ravel().tolist(), "#9aa1ad", round(1.2 * scale))
    for noun, fill, (centre, radius) in zip(seen.nouns, _FILLS, shapes, strict=True):
        outline = centre + 0.92 * radius * _OUTLINES[noun]
        draw.polygon(outline.ravel().tolist(), fill, _INK, round(1.5 * scale))
    centre, radius = shapes[ACTOR]
    for side in (-0.2, 0.2):
        draw.circle(
            (centre + radius * np.array([side + 0.08 * seen.heading, 0.05])).tolist(), 0.1 * radius, _INK
        )
    return image.reduce(_OVERSAMPLING)
