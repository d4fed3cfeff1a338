"""From a request's bytes to a JSON object, within the limits."""

import asyncio
import json
from typing import Any

import zstandard
from starlette.requests import Request

from outrider.api import connection
from outrider.api.errors import ApiError
from outrider.prompting.schemas import nests_deeper

MAX_BODY_BYTES = 8 * 2**20  # as sent, and again when unpacked
MAX_DEPTH = 128  # far deeper, and what copies a request would run out of stack


async def read_body(request: Request) -> dict[str, Any]:
    """A field that is null counts as left out."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "zstd"):
        raise ApiError(415, f"The Content-Encoding '{encoding[:50]}' is not supported. Use zstd, or none.")
    data = await _receive(request)
    try:
        fields = json.loads(_unpacked(data) if encoding == "zstd" else data)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "The body must be a JSON object.")
    if nests_deeper(fields, MAX_DEPTH):
        raise ApiError(400, f"The body nests more than {MAX_DEPTH} deep.")
    return {name: value for name, value in fields.items() if value is not None}


async def _receive(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body, seconds = bytearray(), connection.STALL_SECONDS
    try:
        async with asyncio.timeout(seconds):
            async for part in request.stream():
                body += part
                _check_size(len(body))
    except TimeoutError:
        raise ApiError(408, f"The body did not arrive in {seconds:g} seconds.") from None
    return bytes(body)


def _unpacked(data: bytes) -> bytes:
    try:
        with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as reader:
            body = reader.read(MAX_BODY_BYTES + 1)
    except zstandard.ZstdError as error:
        raise ApiError(400, f"The body is not valid zstd: {error}.") from None
    _check_size(len(body))
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise ApiError(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.", "request_too_large")
