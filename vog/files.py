"""Local paths, s3:// URLs and, for reading, hf:// URLs. A fault becomes a message with its cause."""

import errno
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from vog.errors import UserError

Location = str | os.PathLike[str]

LOCK, COMMIT = ".vog-lock", ".vog-commit"  # what locks.py and folders.py keep in a folder while they work
_UNFINISHED = re.compile(r"\.[0-9a-f]{32}\.partial")  # what `create` leaves if it is killed
guards: dict[str, Callable[[], None]] = {}  # by folder: called before each change in it, and may refuse


class StorageError(UserError):
    """The disk or the S3 server failed or refused."""


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise UserError("vog runs on Linux and macOS. On Windows, install it in WSL (`wsl --install`).")


def is_local(url: Location) -> bool:
    return "://" not in os.fspath(url)


def is_hub(url: Location) -> bool:
    return os.fspath(url).startswith("hf://")


def absolute(url: Location, follow: bool = True) -> str:
    """Links are followed in what the user names. In a folder, which may be a stranger's, they are not."""
    refuse_windows()
    url = os.fspath(url)
    if cut := re.match(r"(s3|hf):/[^/]", url):
        raise UserError(f"pathlib.Path turns {cut[1]}:// into {cut[1]}:/. Give a URL as a string.")
    if follow and re.match(r"s3://.*\?[\w-]+(=|&|$)", url):
        raise UserError("An s3:// URL takes no ?options. Name the server in AWS_ENDPOINT_URL.")
    if re.fullmatch(r"s3://[\w.-]+(/.*)?|hf://[\w.-]+/.+", url):
        return url.rstrip("/")
    if not url or not is_local(url):
        # The URL is not repeated, since it may hold a password.
        raise UserError(
            "A location must be a local path or s3://BUCKET/PATH, or hf://OWNER/NAME to read from. "
            "Give credentials by the AWS settings or HF_TOKEN."
        )
    return (os.path.realpath if follow else os.path.abspath)(os.path.expanduser(url))  # noqa: PTH111


def join(url: Location, *parts: str) -> str:
    return "/".join([os.fspath(url).rstrip("/"), *parts])


def subfolder(url: Location, *parts: str) -> str:
    """A folder to write in, which must not be a link that leads out of `url`."""
    if not absolute(inner := join(url, *parts)).startswith(join(absolute(url), "")):
        raise UserError(f"{inner} is a link to another place, and vog does not write through it. Remove it.")
    return inner


def filesystem(url: Location) -> tuple[Any, str]:
    """The fsspec file system of `url`, and its path there."""
    import fsspec

    url = absolute(url, follow=False)
    if is_local(url):
        return fsspec.filesystem("file"), url
    if is_hub(url):
        from vog.hf import Hub

        return Hub(), url.removeprefix("hf://")
    from vog.s3 import PatientS3

    s3 = PatientS3(
        endpoint_url=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        use_listings_cache=False,  # other processes write there too
        config_kwargs={"max_pool_connections": 64},
    )
    return s3, url.removeprefix("s3://")


@contextmanager
def explained(url: Location, verb: str = "read") -> Iterator[None]:
    """Turn a failure of the storage behind `url` into a StorageError."""
    try:
        yield
    except Exception as error:
        s3 = sys.modules.get("vog.s3")
        if not isinstance(error, s3.FAILURES if s3 else OSError):
            raise
        # The server's own text can quote the access key, so it stays out of tracebacks too.
        raise StorageError(f"Cannot {verb} {url}: {_cause(error, url)}") from None


def s3_code(error: Exception) -> str | None:
    """The server's name for the failure that s3fs reports as `error`."""
    return (getattr(error.__cause__, "response", None) or {}).get("Error", {}).get("Code")


def is_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _cause(error: Exception, url: Location) -> str:
    code = s3_code(error)
    if code == "NoSuchBucket":
        return "the bucket does not exist. Check its name and AWS_ENDPOINT_URL, or create it."
    if isinstance(error, FileNotFoundError):
        return "it does not exist. Check the path."
    if is_full(error):
        return "the disk is full. Free some space and run the command again."
    if is_local(url) or is_hub(url):
        return f"{getattr(error, 'strerror', None) or error}."
    kind = type(error).__name__
    if isinstance(error, PermissionError) or "Credential" in kind:
        return (
            f"S3 credentials are missing or were refused ({code or kind}). Check AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, AWS_PROFILE or the node's role, and the bucket's policy."
        )
    return f"the S3 request failed ({code or kind}). Check the URL, the server and AWS_ENDPOINT_URL."


def _require_bucket(url: Location) -> None:
    """s3fs reports a missing bucket as a missing file."""
    if os.fspath(url).startswith("s3://"):
        fs, path = filesystem(url)
        bucket, _, key = path.partition("/")
        fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)


def exists(url: Location) -> bool:
    fs, path = filesystem(url)
    with explained(url):
        if not (found := fs.exists(path)):
            _require_bucket(url)
    return found


def sizes(url: Location) -> dict[str, int]:
    """The size in bytes of each entry of a folder, by name. A folder that does not exist is empty."""
    fs, path = filesystem(url)
    with explained(url):
        try:
            entries = fs.ls(path, detail=True)
        except FileNotFoundError:
            _require_bucket(url)
            return {}
    return {entry["name"].rpartition("/")[2]: entry["size"] for entry in entries if entry["name"][-1] != "/"}


def listdir(url: Location) -> list[str]:
    """The names in a folder, but for locks and writes that have not finished."""
    return sorted(filter(_is_content, sizes(url)))


def _is_content(name: str) -> bool:
    return not (_UNFINISHED.fullmatch(name) or name.startswith((LOCK, COMMIT)))


def walk(url: Location) -> list[str]:
    """As `listdir`, but the files at any depth, as relative paths."""
    fs, path = filesystem(url)
    with explained(url):
        names = [found.removeprefix(f"{path}/") for found in fs.find(path)]
    return sorted(name for name in names if all(map(_is_content, name.split("/"))))


def remove_unfinished(url: Location) -> None:
    """Clear a folder of the writes that were killed. Nothing may be writing there."""
    for name in filter(_UNFINISHED.fullmatch, sizes(url)):
        remove(join(url, name))


def size(url: Location) -> int:
    fs, path = filesystem(url)
    with explained(url):
        return fs.size(path)


def read(url: Location) -> bytes:
    fs, path = filesystem(url)
    with explained(url):
        # In parallel ranges, s3fs would not retry, and could mix two versions of a file.
        return fs.cat_file(path) if is_local(url) else fs.cat_file(path, max_concurrency=1)


def on_disk(url: Location) -> str:
    """The path of a file that is local, or on Hugging Face and so in its cache."""
    fs, path = filesystem(url)
    with explained(url):
        return fs.on_disk(path) if is_hub(url) else path


def _ask_guards(url: Location) -> None:
    refuse_writing(url)
    for folder, guard in list(guards.items()):
        if absolute(url, follow=False).startswith(f"{folder}/") and LOCK not in os.fspath(url):
            guard()


def refuse_writing(url: Location) -> None:
    """Where nothing can be written, or nothing would stay."""
    if is_hub(url):
        raise UserError(
            f"Cannot write {url}: vog only reads from hf://. Give a folder as the output, and `hf upload` it."
        )
    if is_local(url) and "/runtime_resources/working_dir_files/" in os.fspath(url):
        raise UserError(
            f"{url} is in the job's working directory, which Ray deletes when the job ends. "
            "Give an s3:// URL, or an absolute path that all nodes share."
        )


@contextmanager
def create(url: Location) -> Iterator[IO[bytes]]:
    """Stream into a file that appears whole or not at all."""
    fs, path = filesystem(url)
    refuse_writing(path if is_local(url) else url)
    with explained(url, "write"):
        if not is_local(url):
            with tempfile.NamedTemporaryFile() as spool:
                yield spool
                spool.flush()
                _ask_guards(url)
                fs.put_file(spool.name, path)
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _ask_guards(url)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write(url: Location, data: bytes) -> None:
    with create(url) as file:
        file.write(data)


def remove(url: Location) -> None:
    """Remove a file, if it exists."""
    fs, path = filesystem(url)
    _ask_guards(url)
    with explained(url, "remove"), suppress(FileNotFoundError):
        fs.rm_file(path)


def remove_tree(url: Location) -> None:
    """Remove a folder of our own with all that is in it, if it exists."""
    fs, path = filesystem(url)
    _ask_guards(url)
    with explained(url, "remove"), suppress(FileNotFoundError):
        if is_local(url):
            shutil.rmtree(path)
        else:
            for key in fs.find(f"{path}/"):  # `rm` would read the path as a pattern
                fs.rm_file(key)


def move(url: Location, to: Location) -> None:
    """Move a file within one disk or bucket."""
    (fs, path), (_, target) = filesystem(url), filesystem(to)
    _ask_guards(to)
    with explained(to, "write"):
        if is_local(url):
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(path).replace(target)
        else:
            fs.cp_file(path, target)
            fs.rm_file(path)
