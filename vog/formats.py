"""Versioned JSON documents. Each holds a checksum of itself, and an older one is upgraded as it is read."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vog import documents, files
from vog.errors import UserError

Fields = dict[str, Any]
_ENVELOPE = "format", "version", "checksum"


class Damaged(UserError):
    """A file is not as it was written."""


def checksum(value: Any) -> str:
    """The SHA-256 of what JSON keeps of a value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(json.loads(json.dumps(value)), sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Format:
    name: str
    upgrades: Sequence[Callable[[Fields], Fields]] = ()  # from version 1 to 2, from 2 to 3, ...
    checksum_since: int = 1  # the first version that has one
    advice: str = "Restore it from a copy."

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def seal(self, fields: Fields) -> Fields:
        """The document that holds `fields`."""
        document = {"format": self.name, "version": self.version} | fields
        return document | {"checksum": checksum(document)}

    def unseal(self, document: Any, url: files.Location) -> Fields:
        """The fields of a document from `url`, as today's version has them."""
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise Damaged(f"{url} is damaged, or is not of the format {self.name}. {self.advice}")
        if type(version := document.get("version")) is not int or version < 1:
            raise self.damaged(url, "it has no version")
        if version > self.version:
            raise UserError(
                f"{url} has format version {version}, and this vog reads up to version {self.version}. "
                "Upgrade vog."
            )
        if version >= self.checksum_since or "checksum" in document:
            rest = {key: value for key, value in document.items() if key != "checksum"}
            if document.get("checksum") != checksum(rest):
                raise self.damaged(url, "its checksum is wrong, so it was altered")
        fields = {key: value for key, value in document.items() if key not in _ENVELOPE}
        try:
            for upgrade in self.upgrades[version - 1 :]:
                fields = upgrade(fields)
        except (KeyError, TypeError, AttributeError) as error:
            raise self.damaged(url, f"an entry is missing or wrong ({error})") from None
        return fields

    def damaged(self, url: files.Location, cause: str) -> Damaged:
        return Damaged(f"{url} is damaged: {cause}. {self.advice}")

    def read(self, url: files.Location) -> Fields:
        try:
            document = json.loads(documents.read_bytes(url))
        except (ValueError, RecursionError) as error:
            raise self.damaged(url, f"it is not valid JSON ({error})") from None
        return self.unseal(document, url)

    def write(self, url: files.Location, fields: Fields) -> None:
        documents.write_json(files.absolute(url, follow=False), self.seal(fields))
