"""What happens in a synthetic clip, and its annotations.

Verbs of one gait differ only in where the actor is, relative to the shape that it acts on.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vog.data.schema import Clip, Query, Role

WIDTH, HEIGHT, FRAMES = 200, 200, 3
NOUNS = ("circle", "square", "triangle", "star", "diamond", "cross")
GAITS = {"walk": (24, 0), "run": (0, -18)}  # pixels a frame; walkers go right, runners go up
BACKDROP_WIDTH = 8
ACTOR, PARTNER, BYSTANDER = range(3)
_SIZE = 44


class Verb(NamedTuple):
    word: str
    gait: str
    offset: tuple[float, float]  # from the actor to its partner, in shape sizes


VERBS = {
    "push": Verb("pushes", "walk", (1.05, 0)),
    "carry": Verb("carries", "walk", (0, -1.05)),
    "ride": Verb("rides", "walk", (0, 1.05)),
    "race": Verb("races", "run", (1.5, 0)),
    "chase": Verb("chases", "run", (0, -1.6)),
    "lead": Verb("leads", "run", (0, 1.6)),
}


@dataclass
class Scene:
    verb: str
    nouns: list[str]  # of the actor, its partner and a bystander
    boxes: np.ndarray  # [F, 3, 4]
    backdrop: np.ndarray  # [BACKDROP_WIDTH], a unit vector that is the same all through the clip


def clip_id(seed: int, index: int) -> str:
    return f"shapes-{seed}-{index}"


def generator(clip: str, purpose: str) -> np.random.Generator:
    return np.random.default_rng(list(f"{clip} {purpose}".encode()))


def scene(clip: str) -> Scene:
    rng = generator(clip, "scene")
    lemma = list(VERBS)[rng.integers(len(VERBS))]
    verb = VERBS[lemma]
    nouns = [NOUNS[i] for i in (*rng.permutation(len(NOUNS))[:2], rng.integers(len(NOUNS)))]

    pair = np.array([(0, 0), verb.offset]) * _SIZE
    centres = pair + np.arange(FRAMES)[:, None, None] * np.array(GAITS[verb.gait])  # [F, 2, 2]
    low = np.full(2, _SIZE / 2 + 4)
    high = np.array([WIDTH, HEIGHT]) - low
    centres += rng.uniform(low - centres.min((0, 1)), high - centres.max((0, 1)))

    # The bystander takes the spot that is furthest from the pair's path.
    spots = rng.uniform(low, high, (16, 2))
    clearance = np.abs(spots[:, None] - centres.reshape(-1, 2)).max(-1).min(-1)
    still = np.broadcast_to(spots[clearance.argmax()], (FRAMES, 1, 2))
    centres = np.concatenate([centres, still], axis=1)

    backdrop = rng.normal(size=BACKDROP_WIDTH)
    boxes = np.concatenate([centres - _SIZE / 2, centres + _SIZE / 2], axis=-1).round()
    return Scene(lemma, nouns, boxes, backdrop / np.linalg.norm(backdrop))


def annotate(clip: str, split: str) -> tuple[Clip, Query]:
    """The clip's record and its one query. Both nouns have a box in every frame."""
    seen = scene(clip)
    frames = list(range(FRAMES))

    def noun(name: str, shape: int) -> Role:
        word = seen.nouns[shape]
        return Role(name, ["the", word], [word], seen.boxes[:, shape].tolist(), frames)

    actor, partner = noun("ARG0", ACTOR), noun("ARG1", PARTNER)
    roles = [actor, Role("V", [VERBS[seen.verb].word], [seen.verb]), partner]
    sentence = " ".join(word for role in roles for word in role.words).capitalize() + "."
    return (
        Clip(clip, clip, WIDTH, HEIGHT, actor.boxes + partner.boxes, frames * 2),
        Query(f"{clip}/0", clip, split, sentence, roles),
    )
