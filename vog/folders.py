"""Which folders a command may write to, and how it replaces a result of several files all at once."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vog import documents, files, locks
from vog.errors import UserError

# What file browsers, editors and disks put in a folder unasked.
_CLUTTER = re.compile(
    r"\.DS_Store|\._.*|\.localized|Icon\r|Thumbs\.db|desktop\.ini|\.directory|\.ipynb_checkpoints|@eaDir"
    r"|\.(git)?keep|\.gitignore|lost\+found|\.Trash.*|\.Spotlight-V100|\.fseventsd|\.nfs[0-9a-f]+",
    re.IGNORECASE,
)
_PICTURES = ".mp4", ".jpg", ".png"


def contents(url: files.Location) -> list[str]:
    """The names in a folder that someone put there on purpose."""
    return [name for name in files.listdir(url) if not _CLUTTER.fullmatch(name)]


def require_ours(url: files.Location, kind: str, *markers: str) -> bool:
    """True if the folder holds one of `markers`, and False if it is new or empty. Any other is refused."""
    names = contents(url)
    if names and not set(markers) & set(names):
        raise UserError(f"{url} is not empty: it holds files and is not {kind}. Give a new or empty folder.")
    return bool(names)


def _marker(url: files.Location, command: str) -> str:
    """Refuses a folder that is not the command's. The marker lists each result's files and checksums."""
    name = f".vog-{command.replace(' ', '-')}"
    require_ours(url, f"a folder of `vog {command}`", name)
    return files.join(url, name)


def claim(url: files.Location, command: str) -> None:
    """Mark a new or empty folder as that of `vog COMMAND`, which will write there before it commits."""
    if not files.exists(marker := _marker(url, command)):
        documents.write_json(marker, {})


def refuse_overwriting(inputs: Iterable[files.Location], outputs: Iterable[files.Location]) -> None:
    if both := set(map(files.absolute, inputs)) & set(map(files.absolute, outputs)):
        raise UserError(f"{min(both)} is an input, and the output would replace it. Give another --out.")


def _recorded(marker: str) -> dict[str, list[str]]:
    """Empty for the marker of vog 0.1, which lists nothing."""
    with suppress(ValueError, TypeError, AttributeError):
        record = json.loads(files.read(marker)) if files.exists(marker) else {}
        return {
            part: [name for name in names if not {"", ".."} & set(name.split("/"))]
            for part, names in record.items()
        }
    return {}


def _checksums(url: str, names: Iterable[str]) -> dict[str, str]:
    """Of those files that are there and that someone might edit."""
    paths = {name: files.join(url, name) for name in names if not name.endswith(_PICTURES)}
    return {
        name: hashlib.sha256(files.read(path)).hexdigest()
        for name, path in paths.items()
        if files.exists(path)
    }


@contextmanager
def committing(
    url: files.Location,
    command: str,
    *,
    inputs: Iterable[files.Location] = (),
    last: str = "",
    part: str = "",
    unlisted: str = "",
) -> Iterator[str]:
    """Lock a folder, and yield a draft folder whose files then replace the last result of `vog COMMAND`.

    On a disk, every program sees the old result or the new at each instant. S3 and disks without links cannot
    do that: there the old files go before the new ones come, and the file `last` is there only when all are.
    `part` names the result, if the folder holds several. `unlisted` is a regular expression for the paths
    that vog 0.1 wrote, since it kept no list.
    """
    url = files.absolute(url)
    with locks.writing(url):
        marker = _marker(url, command)
        record = _recorded(marker)
        old = record.get(part, [])
        if unlisted and part not in record:
            old = [name for name in files.walk(url) if re.fullmatch(unlisted, name)]
        refuse_overwriting(inputs, [files.join(url, name) for name in old])
        _settle(url, [name for names in record.values() for name in names])
        checksums, present = f"{part} checksums", _checksums(url, old)
        written = set(record.get(checksums, present.values()))
        if edited := [name for name, checksum in present.items() if checksum not in written]:
            raise UserError(
                f"{files.join(url, edited[0])} was changed after vog wrote it, and the new result would "
                "replace it. Move or delete it, or give another --out."
            )
        draft = files.join(url, files.COMMIT, "new")
        try:
            yield draft
            new = files.walk(draft)
            fresh = list(_checksums(draft, new).values())
            for name in {*old, *new}:
                if "/" in name:
                    files.subfolder(url, name.rpartition("/")[0])
                if name not in old and files.exists(files.join(url, name)):
                    raise UserError(
                        f"{files.join(url, name)} is in the way, and is not part of this command's last "
                        "result. Move it, or give another --out."
                    )
            old = sorted({*old, *new})  # all are ours, wherever the next steps stop
            documents.write_json(marker, record | {part: old, checksums: [*present.values(), *fresh]})
            if not (files.is_local(url) and _switch(Path(url), old)):
                for name in sorted(old, key=lambda name: name != last):
                    files.remove(files.join(url, name))
                for name in sorted(new, key=lambda name: name == last):
                    files.move(files.join(draft, name), files.join(url, name))
        finally:
            _settle(url, old)
        with suppress(files.StorageError):  # the result stands, and the longer list serves as well
            documents.write_json(marker, record | {part: new, checksums: fresh})


def _link_of(name: str) -> Path:
    return Path("../" * name.count("/"), files.COMMIT, "now", name)


def _switch(folder: Path, names: list[str]) -> bool:
    """Make each name a link through `now`, which leads to the old files, and then turn `now` to the new.

    False, with nothing changed, if the disk has no links.
    """
    work = folder / files.COMMIT
    with files.explained(folder, "write"):
        try:
            (work / "old").mkdir(parents=True)
            (work / "now").symlink_to("old")
            for name in names:
                if (folder / name).exists():
                    (work / "old" / name).parent.mkdir(parents=True, exist_ok=True)
                    os.link(folder / name, work / "old" / name, follow_symlinks=False)
        except OSError as error:
            if files.is_full(error):
                raise
            return False
        for name, target in [*((name, _link_of(name)) for name in names), (f"{files.COMMIT}/now", "new")]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (work / "link").symlink_to(str(target))
            (work / "link").replace(folder / name)
    return True


def _settle(url: str, names: list[str]) -> None:
    """Put in place of each link the file that it shows, and remove what else a commit has left."""
    work = files.subfolder(url, files.COMMIT)
    with files.explained(url, "write"):
        for name in names if files.is_local(url) else ():
            path = Path(url, name)
            if "/" in name:
                files.subfolder(url, name.rpartition("/")[0])
            if path.is_symlink() and path.readlink() == _link_of(name):
                shown = Path(files.subfolder(work, "now", *name.split("/")[:-1]), path.name)
                shown.replace(path) if os.path.lexists(shown) else path.unlink()
            with suppress(OSError):  # raised by the first folder that is not empty
                for parent in Path(name).parents[:-1]:
                    Path(url, parent).rmdir()
    files.remove_tree(work)
