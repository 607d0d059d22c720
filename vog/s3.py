"""s3fs, made to wait out an outage. botocore alone gives up after a few seconds."""

import asyncio
import time
from typing import Any

import aiohttp
import botocore.exceptions
import s3fs
from fsspec.asyn import sync_wrapper

OUTAGE_SECONDS = 60
FAILURES = OSError, botocore.exceptions.BotoCoreError, aiohttp.ClientError


def _may_pass(error: Exception) -> bool:
    response = getattr(error.__cause__, "response", None) or {}
    unreachable = botocore.exceptions.EndpointConnectionError, botocore.exceptions.ConnectTimeoutError
    return (
        isinstance(error, unreachable) or response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500
    )


class PatientS3(s3fs.S3FileSystem):
    async def _call_s3(self, *args: Any, **kwargs: Any) -> Any:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return await super()._call_s3(*args, **kwargs)
            except Exception as error:
                if not _may_pass(error) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(1)

    call_s3 = sync_wrapper(_call_s3)
