"""Check a record of a user's file against a type that states each rule beside its field."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from vog import documents
from vog.rules import adapter, wording

# In place of pydantic's words, by its name for the fault.
RULES = {
    "string_pattern_mismatch": "it must hold no NUL character",
    "list_type": "it must be a list",
    "tuple_type": "it must be a list of numbers",
    "missing": "it has too few numbers",
    "too_long": "it has too many numbers",
    "int_from_float": "it must be a whole number",
    "int_parsing": "it must be a whole number",
    "float_parsing": "it must be a number, such as 1.5",
    "extra_forbidden": "there is no such key",
}


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Name = Annotated[Text, BeforeValidator(documents.as_id)]
Number = Annotated[float, Field(gt=-1e9, lt=1e9, allow_inf_nan=False), BeforeValidator(_not_a_truth_value)]
Count = Annotated[int, Field(ge=0, lt=1e9), BeforeValidator(_not_a_truth_value)]


def checked[Record](
    kind: type[Record], fields: dict[str, Any], where: str, mistakes: documents.Mistakes
) -> Record | None:
    """The record, or None once a mistake has been added for each key that breaks a rule."""
    try:
        return adapter(kind).validate_python(fields)  # type: ignore[arg-type]
    except ValidationError as error:
        for key, fault in {fault["loc"][:1]: fault for fault in error.errors()}.items():
            rule = RULES.get(fault["type"], wording(fault))
            if not key:
                mistakes.add(f"{where}: {rule}.")
            elif key[0] not in fields:
                mistakes.add(f"{where}: {key[0]} is missing or empty. Give one {key[0]}.")
            else:
                mistakes.add(f"{where}: {key[0]} is {fields[str(key[0])]!r:.60}, but {rule}.")
        return None
