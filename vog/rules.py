"""Rules that stand beside the fields of settings and sweep files. Pydantic applies them."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import AfterValidator, TypeAdapter, ValidationError

from vog.errors import UserError

adapter = cache(TypeAdapter)


class ImpossibleSetting(UserError):
    key = ""


def rule(holds: Callable[[Any], Any], wanted: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if isinstance(value, str):  # the paper writes SPAT and GT5
            value = value.strip().lower()
        if not holds(value):
            raise ValueError(f"it must be {wanted}")
        return value

    return AfterValidator(check)


def one_of(*choices: str) -> AfterValidator:
    return rule(choices.__contains__, "one of " + ", ".join(choices))


def within(least: int, most: int) -> AfterValidator:
    return rule(lambda number: least <= number <= most, f"from {least} to {most}")


def wording(fault: Any) -> str:
    """What one of pydantic's faults asks for."""
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "it must")


def validated[Settings](kind: type[Settings], values: Any) -> Settings:
    try:
        return adapter(kind).validate_python(values)  # type: ignore[arg-type]
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        error = ImpossibleSetting(f"{key}={fault['input']!s:.80} is not possible: {wording(fault)}.")
        error.key = key
        raise error from None
