"""All that decides an extractor's output. A store records it, so that old and new numbers never mix."""

import re
from dataclasses import asdict, dataclass
from typing import Any, Self, cast

from omegaconf import OmegaConf

from vog import custom
from vog.data.schema import OPEN_VOCABULARY, Layout
from vog.errors import UserError
from vog.model.detections import MOTION, feature_width
from vog.perception.hub import Pretrained
from vog.perception.nouns import OBJECTS, PEOPLE, WORN_AND_SCENERY
from vog.yaml_files import errors_at, refuse_interpolation

DETECTOR = "google/owlvit-base-patch32"
ENCODER = "google/siglip2-base-patch16-224"
OUTLINER = "facebook/sam2.1-hiera-tiny"
REVISIONS = {
    OUTLINER: "de431c4043854a71d8101e17995dfe596bf101a5",
    DETECTOR: "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    ENCODER: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}
PATCHES, PROPOSALS = 384, 100

BLANK = 0.015  # above any score in a blank picture


@dataclass(frozen=True)
class Settings:
    """A setting that a store does not record has the value that it had then, which is its default here."""

    detector: str
    encoder: str
    detector_revision: str | None = None
    encoder_revision: str | None = None
    patches: int | None = None  # that the detector sees a picture in; None is as many as it was trained on
    quick: bool = False  # int8 products on a CPU, bf16 on a GPU
    looks: bool = False  # each region keeps the encoder's view of it
    motion: bool = False  # and how it moves
    trimmed: str = ""  # characters that are cut from the end of the encoder's texts
    nouns: str = OBJECTS  # regions are ranked by how well they fit any of these
    as_person: str = PEOPLE  # nouns that match are looked for as "person"
    prompt: str = "a photo of a "
    max_overlap: float = 0.6
    min_score: float = 0.015
    # What counts in a region's rank beside its best noun's logit.
    rarity: float = 0.0  # a noun that fits no region well still gets one
    generality: float = 0.0  # its mean logit, which is high for things that no noun names
    size: float = 0.0  # the log of its area

    @classmethod
    def of(cls, layout: Layout) -> Self:
        try:
            others = "name", "custom", "code"
            return cls(**{key: value for key, value in layout.extractor.items() if key not in others})
        except TypeError:
            raise UserError(
                f"vog cannot run the extractor {layout.extractor.get('name')!r} on a video."
            ) from None

    def models(self) -> tuple[Pretrained, Pretrained]:
        pairs = (self.detector, self.detector_revision), (self.encoder, self.encoder_revision)
        detector, encoder = (Pretrained(name, revision or REVISIONS.get(name)) for name, revision in pairs)
        return detector, encoder


def with_models(extractor: dict[str, Any], **names: str) -> dict[str, Any]:
    """An extractor's record with this `detector` or `encoder`. A user's own is FILE.py:Name,key=value."""
    parts, code = dict(extractor.get("custom", {})), dict(extractor.get("code", {}))
    custom.admit(parts, code)
    for kind, name in names.items():
        parts.pop(kind, None)
        use, *words = re.split(r",(?=\w+=)", name)
        if custom.NAME.fullmatch(use):
            refuse_interpolation(name, name)
            with errors_at(name):
                given = cast(custom.Part, OmegaConf.to_container(OmegaConf.from_dotlist(words)))
            parts[kind] = custom.pin(given | {"use": use})
            names[kind], code[kind] = parts[kind]["use"], custom.source_of(parts[kind])
    return extractor | names | ({"custom": parts, "code": code} if code else {})


def own_network(extractor: dict[str, Any], kind: str) -> Any:
    """The user's own "detector" or "encoder", or None if it is a pretrained one."""
    part = with_models(extractor).get("custom", {}).get(kind)
    return custom.load(part)() if part else None


def _phrase_width(detector: Pretrained) -> int:
    detector.kind("owlvit")
    return detector.settings()["text_config"].get("hidden_size", 512)


def _look_width(encoder: Pretrained) -> int:
    if encoder.kind("siglip", "clip") == "clip":
        return encoder.settings()["projection_dim"]
    return encoder.settings()["vision_config"].get("hidden_size", 768)


def describe(
    frames: int, proposals: int = PROPOSALS, detector: str = DETECTOR, encoder: str = ENCODER
) -> Layout:
    """The layout of new features. No weights are loaded."""
    named = with_models({}, detector=detector, encoder=encoder)
    boxes, pictures = Settings(detector, encoder).models()
    own_detector, own_encoder = own_network(named, "detector"), own_network(named, "encoder")
    phrase = _phrase_width(boxes) if own_detector is None else own_detector.width
    look = _look_width(pictures) if own_encoder is None else own_encoder.width
    settings = Settings(
        detector,
        encoder,
        boxes.revision if own_detector is None else None,
        pictures.revision if own_encoder is None else None,
        patches=PATCHES,
        quick=True,
        looks=True,
        motion=True,
        trimmed=" .!",
        nouns=" ".join((OBJECTS + WORN_AND_SCENERY).split()),
        as_person="",
        max_overlap=0.75,
        min_score=0.0,
        rarity=0.5,
        generality=0.5,
        size=0.4,
    )
    extractor = {"name": OPEN_VOCABULARY} | asdict(settings) | named
    return Layout(extractor, frames, proposals, feature_width(phrase, look + MOTION), look)
