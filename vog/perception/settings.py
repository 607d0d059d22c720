"""All that decides an extractor's output. A store records it, so that old and new numbers never mix."""

from dataclasses import asdict, dataclass
from typing import Self

from vog.data.schema import OPEN_VOCABULARY, Layout
from vog.errors import UserError
from vog.model.detections import feature_width
from vog.perception.hub import Pretrained
from vog.perception.nouns import OBJECTS, PEOPLE, WORN_AND_SCENERY

DETECTOR = "google/owlvit-base-patch32"
ENCODER = "google/siglip2-base-patch16-224"
REVISIONS = {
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
            return cls(**{key: value for key, value in layout.extractor.items() if key != "name"})
        except TypeError:
            raise UserError(
                f"vog cannot run the extractor {layout.extractor.get('name')!r} on a video."
            ) from None

    def models(self) -> tuple[Pretrained, Pretrained]:
        pairs = (self.detector, self.detector_revision), (self.encoder, self.encoder_revision)
        detector, encoder = (Pretrained(name, revision or REVISIONS.get(name)) for name, revision in pairs)
        return detector, encoder


def describe(
    frames: int, proposals: int = PROPOSALS, detector: str = DETECTOR, encoder: str = ENCODER
) -> Layout:
    """The layout of new features. No weights are loaded."""
    boxes, pictures = Settings(detector, encoder).models()
    boxes.kind("owlvit")
    if pictures.kind("siglip", "clip") == "clip":
        look = pictures.settings()["projection_dim"]
    else:
        look = pictures.settings()["vision_config"].get("hidden_size", 768)
    settings = Settings(
        detector,
        encoder,
        boxes.revision,
        pictures.revision,
        patches=PATCHES,
        quick=True,
        looks=True,
        nouns=" ".join((OBJECTS + WORN_AND_SCENERY).split()),
        as_person="",
        max_overlap=0.75,
        min_score=0.0,
        rarity=0.5,
        generality=0.5,
        size=0.4,
    )
    width = feature_width(boxes.settings()["text_config"].get("hidden_size", 512), look)
    return Layout({"name": OPEN_VOCABULARY} | asdict(settings), frames, proposals, width, look)
