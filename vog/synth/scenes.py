"""What happens in a synthetic clip, and its annotations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vog.data.schema import Clip, Query, Role

WIDTH, HEIGHT, FRAMES = 240, 200, 2
NOUNS = ("circle", "square", "triangle", "star")
ACTOR, PARTNER, BYSTANDER = range(3)
_SIZE = 48


class Gait(NamedTuple):
    step: int  # pixels a frame
    distance: float  # from the actor to its partner, in shape sizes


GAITS = {"walk": Gait(20, 1.05), "run": Gait(36, 1.45)}
SIDES = {"ahead": (1, 0), "behind": (-1, 0), "above": (0, -1)}  # where the partner is, if both go right


class Verb(NamedTuple):
    word: str
    gait: str
    side: str


VERBS = {
    "push": Verb("pushes", "walk", "ahead"),
    "pull": Verb("pulls", "walk", "behind"),
    "carry": Verb("carries", "walk", "above"),
    "chase": Verb("chases", "run", "ahead"),
    "lead": Verb("leads", "run", "behind"),
    "race": Verb("races", "run", "above"),
}


@dataclass
class Scene:
    verb: str
    nouns: list[str]  # of the actor, its partner and a bystander
    heading: int  # the pair goes right (1) or left (-1)
    boxes: np.ndarray  # [F, 3, 4]


def clip_id(seed: int, index: int) -> str:
    return f"shapes-{seed}-{index}"


def generator(clip: str, purpose: str) -> np.random.Generator:
    return np.random.default_rng(list(f"{clip} {purpose}".encode()))


def scene(clip: str) -> Scene:
    rng = generator(clip, "scene")
    lemma = list(VERBS)[rng.integers(len(VERBS))]
    verb = VERBS[lemma]
    nouns = [NOUNS[i] for i in (*rng.permutation(len(NOUNS))[:2], rng.integers(len(NOUNS)))]
    heading, gait = int(rng.choice([-1, 1])), GAITS[verb.gait]

    pair = np.array([(0, 0), SIDES[verb.side]]) * gait.distance * _SIZE
    path = (pair + np.arange(FRAMES)[:, None, None] * np.array([gait.step, 0])) * (heading, 1)  # [F, 2, 2]
    # As in real footage, the action is near the middle of the picture.
    size = np.array([WIDTH, HEIGHT])
    centres = path - path.mean((0, 1)) + size * (0.5 + rng.uniform(-1, 1, 2) * (0.08, 0.15))

    # The bystander takes the spot that is furthest from the pair's path.
    spots = rng.uniform(_SIZE / 2, size - _SIZE / 2, (16, 2))
    clearance = np.abs(spots[:, None] - centres.reshape(-1, 2)).max(-1).min(-1)
    still = np.broadcast_to(spots[clearance.argmax()], (FRAMES, 1, 2))
    centres = np.concatenate([centres, still], axis=1)
    return Scene(
        lemma, nouns, heading, np.concatenate([centres - _SIZE / 2, centres + _SIZE / 2], -1).round()
    )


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
