"""Local paths and s3:// URLs, both as strings. A storage fault becomes a message that names its cause."""

import errno
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from vog.errors import UserError

_UNFINISHED = re.compile(r"\.[0-9a-f]{32}\.partial")  # what `create` leaves if it is killed


class StorageError(UserError):
    """The disk or the S3 server failed or refused."""


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(url: str | os.PathLike[str], follow: bool = True) -> str:
    """Links are followed in what the user names. In a folder, which may be a stranger's, they are not."""
    url = os.fspath(url)
    if re.fullmatch(r"s3://[\w.-]+(/.*)?", url):
        return url.rstrip("/")
    if not url or not is_local(url):
        # The URL is not repeated, since it may hold a password.
        raise UserError(
            "A location must be a local path or s3://BUCKET/PATH. Give credentials by the AWS settings."
        )
    return (os.path.realpath if follow else os.path.abspath)(os.path.expanduser(url))  # noqa: PTH111


def join(url: str, *parts: str) -> str:
    return "/".join([url.rstrip("/"), *parts])


def subfolder(url: str, *parts: str) -> str:
    """A folder to write in, which must not be a link that leads out of `url`."""
    if not absolute(inner := join(url, *parts)).startswith(join(absolute(url), "")):
        raise UserError(f"{inner} is a link to another place, and vog does not write through it. Remove it.")
    return inner


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of `url`, and its path there."""
    import fsspec

    url = absolute(url, follow=False)
    if is_local(url):
        return fsspec.filesystem("file"), url
    from vog.s3 import PatientS3

    s3 = PatientS3(
        endpoint_url=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        use_listings_cache=False,  # other processes write there too
        config_kwargs={"max_pool_connections": 64},
    )
    return s3, url.removeprefix("s3://")


@contextmanager
def explained(url: str, verb: str = "read") -> Iterator[None]:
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


def _cause(error: Exception, url: str) -> str:
    code = s3_code(error)
    if code == "NoSuchBucket":
        return "the bucket does not exist. Check its name and AWS_ENDPOINT_URL, or create it."
    if isinstance(error, FileNotFoundError):
        return "it does not exist. Check the path."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full. Free some space and run the command again."
    if is_local(url):
        return f"{getattr(error, 'strerror', None) or error}."
    kind = type(error).__name__
    if isinstance(error, PermissionError) or "Credential" in kind:
        return (
            f"S3 credentials are missing or were refused ({code or kind}). Check AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, AWS_PROFILE or the node's role, and the bucket's policy."
        )
    return f"the S3 request failed ({code or kind}). Check the URL, the server and AWS_ENDPOINT_URL."


def _require_bucket(url: str) -> None:
    """s3fs reports a missing bucket as a missing file."""
    if not is_local(url):
        fs, path = filesystem(url)
        bucket, _, key = path.partition("/")
        fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)


def exists(url: str) -> bool:
    fs, path = filesystem(url)
    with explained(url):
        if not (found := fs.exists(path)):
            _require_bucket(url)
    return found


def sizes(url: str) -> dict[str, int]:
    """The size in bytes of each entry of a folder, by name. A folder that does not exist is empty."""
    fs, path = filesystem(url)
    with explained(url):
        try:
            entries = fs.ls(path, detail=True)
        except FileNotFoundError:
            _require_bucket(url)
            return {}
    return {entry["name"].rpartition("/")[2]: entry["size"] for entry in entries if entry["name"][-1] != "/"}


def listdir(url: str) -> list[str]:
    """The names in a folder, but for writes that have not finished."""
    return sorted(name for name in sizes(url) if not _UNFINISHED.fullmatch(name))


def remove_unfinished(url: str) -> None:
    """Clear a folder of the writes that were killed. Nothing may be writing there."""
    for name in filter(_UNFINISHED.fullmatch, sizes(url)):
        remove(join(url, name))


def size(url: str) -> int:
    fs, path = filesystem(url)
    with explained(url):
        return fs.size(path)


def read(url: str) -> bytes:
    fs, path = filesystem(url)
    with explained(url):
        # In parallel ranges, s3fs would not retry, and could mix two versions of a file.
        return fs.cat_file(path) if is_local(url) else fs.cat_file(path, max_concurrency=1)


@contextmanager
def create(url: str) -> Iterator[IO[bytes]]:
    """Stream into a file that appears whole or not at all."""
    fs, path = filesystem(url)
    with explained(url, "write"):
        if not is_local(url):
            with tempfile.NamedTemporaryFile() as spool:
                yield spool
                spool.flush()
                fs.put_file(spool.name, path)
            return
        if "/runtime_resources/working_dir_files/" in path:
            raise UserError(
                f"{path} is in the job's working directory, which Ray deletes when the job ends. "
                "Give an s3:// URL, or an absolute path that all nodes share."
            )
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write(url: str, data: bytes) -> None:
    with create(url) as file:
        file.write(data)


def remove(url: str) -> None:
    """Remove a file, if it exists."""
    fs, path = filesystem(url)
    with explained(url, "remove"), suppress(FileNotFoundError):
        fs.rm_file(path)
