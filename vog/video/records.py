"""What annotations hold, with each rule beside its field."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from vog.checked import Count, Name, Number, Text

SCALES = {"0-1": 1, "0-100": 100, "0-1000": 1000}  # by `box_format`: the picture's width and height
NAME_THE_FORMAT = f'Give pixels, or set "box_format" to {", ".join(SCALES)} or pixels.'
SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


def _rising(values: tuple) -> tuple:
    half = len(values) // 2
    if not all(low < high for low, high in zip(values[:half], values[half:], strict=True)):
        raise ValueError(
            "it must be [x1, y1, x2, y2] with x1 < x2 and y1 < y2"
            if half == 2
            else "it must be [start, end] with start < end"
        )
    return values


def plain_name(value: Any) -> Any:
    return SPLIT_NAMES.get(name := value.strip().lower(), name) if isinstance(value, str) else value


Seconds = Annotated[Number, Field(ge=0)]


@dataclass(slots=True)  # a third of a model's size, and a benchmark has millions
class Box:
    box: Annotated[tuple[Number, Number, Number, Number], AfterValidator(_rising)]
    phrase: Text | None = None
    occurrence: Annotated[Count, Field(ge=1)] | None = None
    span: Annotated[tuple[Count, Count], AfterValidator(_rising)] | None = None  # characters of the sentence
    role: Text | None = None
    frame: Count | None = None  # in the whole video
    time: Seconds | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.phrase or self.span) == bool(self.role):
            raise ValueError("give exactly one phrase or role, or else a span")
        if self.occurrence and (self.span or not self.phrase):
            raise ValueError("an occurrence goes with a phrase, and with no span")
        if self.frame is not None and self.time is not None:
            raise ValueError("give only one frame or time")
        return self


class Line(BaseModel):
    id: Name
    video: Text
    split: Annotated[Literal["train", "val", "test"], BeforeValidator(plain_name)]
    sentence: Text
    source: Name | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    fps: Annotated[Number, Field(gt=0)] | None = None
    during: Annotated[tuple[Seconds, Seconds], AfterValidator(_rising)] | None = None
    box_format: Annotated[Literal["pixels", "0-1", "0-100", "0-1000"] | None, BeforeValidator(plain_name)] = (
        None
    )
    boxes: list[Any] = []  # each is checked by itself, so that one mistake does not hide another

    @field_validator("end")
    @classmethod
    def _after_start(cls, end: float, line: ValidationInfo) -> float:
        if end <= (line.data.get("start") or 0):
            raise ValueError("the clip's end is not after its start")
        return end


@dataclass
class Sentence:
    where: str  # file and line, for messages
    text: str
    boxes: list[Box]  # each has a `span` or a `role`
    during: tuple[float, float] | None = None
    box_format: str | None = None


@dataclass
class AnnotatedClip:
    id: str
    video: str
    split: str
    source: str
    start: float | None
    end: float | None
    fps: float | None = None
    sentences: list[Sentence] = field(default_factory=list, compare=False)
