"""Roles that the user wrote out: `[ARG0: a man] [V: throws] [ARG1: a ball]`."""

import re

from vog.data.schema import MAX_ROLES
from vog.errors import UserError

ROLE = r"V|(?:[RC]-)?ARG(?:[0-5A]|M-[A-Z]{3})"
BRACKET = re.compile(rf"\[\s*({ROLE})(?:\s*:|\s)\s*([^\[\]\s:][^\[\]]*?)\s*\]", re.IGNORECASE)
OPENING = re.compile(r"\[\s*(?:[A-Z][\w-]*\s*:|ARG[\dM]|V\b)", re.IGNORECASE)


def read_written(sentence: str) -> tuple[str, list[tuple[str, int, int]]]:
    """The sentence with its markup turned to spaces, and each role's name and character span."""
    text, roles = sentence, []
    for match in BRACKET.finditer(sentence):
        (left, right), (start, end) = match.span(), match.span(2)
        text = text[:left] + " " * (start - left) + text[start:end] + " " * (right - end) + text[right:]
        roles.append((match[1].upper(), start, end))
    if OPENING.search(text):
        raise UserError(
            f"Cannot read the roles in {sentence!r}. Write each as [ROLE: words], "
            "where ROLE is V, ARG0 to ARG5, or a modifier such as ARGM-LOC."
        )
    if len(roles) > MAX_ROLES:
        raise UserError(f"A sentence has {len(roles)} written roles; the limit is {MAX_ROLES}.")
    verbs = [role for role, _, _ in roles].count("V")
    if roles and (verbs > 1 or verbs == len(roles)):
        raise UserError(f"{sentence!r} must have at most one [V: ...], and at least one other role.")
    return text, roles


def plain(sentence: str) -> str:
    """The sentence without markup or doubled spaces."""
    return " ".join(read_written(sentence)[0].split())
