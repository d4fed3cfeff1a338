"""Bytes from Hugging Face: resumed when the connection drops, and never in the way of Cancel."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import httpx2
from huggingface_hub import constants, errors, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, parse_ratelimit_headers  # type: ignore[attr-defined]

from outrider.errors import InputError, OutriderError

Item = TypeVar("Item")
Tick = Callable[[], object]  # called while waiting; ends the wait by raising

RETRY_PAUSES = (0.0, 1.0, 3.0)  # seconds; the count starts again whenever bytes arrive
_PASSING = (httpx2.codes.REQUEST_TIMEOUT, httpx2.codes.TOO_MANY_REQUESTS)
_LONGEST_PAUSE = 300  # the hub counts requests in windows of five minutes
_POLL_SECONDS = 0.1
_REQUEST_BYTES = 32 << 30  # the hub serves at most 50 GB in one plain reply
_SIGN_IN = "sign in with 'hf auth login' or set HF_TOKEN"


class AccessError(InputError):
    """The fault is with the whole repository, not with one of its files."""


@dataclass(frozen=True, slots=True)
class RemoteFile:
    repository: str
    revision: str
    name: str
    size: int
    sha256: str | None  # the hub publishes it for all but small text files


@contextmanager
def explained(repository: str) -> Iterator[None]:
    """Turn the hub's failures into ours. The client's own texts stay out: they quote signed addresses."""
    try:
        yield
    except errors.GatedRepoError:
        raise AccessError(
            f"{repository} is gated. Accept its terms at huggingface.co/{repository}, then {_SIGN_IN}."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise AccessError(
            f"There is no repository {repository}. Check the spelling; if it is private, {_SIGN_IN}."
        ) from None
    except (errors.RevisionNotFoundError, errors.EntryNotFoundError):
        raise AccessError(f"{repository} has no such branch or file. Try its name alone.") from None
    except errors.OfflineModeIsEnabled:
        raise OutriderError(
            "Downloads are switched off by HF_HUB_OFFLINE. Unset it, and start again."
        ) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        way_out = f"To check your access, {_SIGN_IN}." if status in (401, 403) else "Try again later."
        raise OutriderError(f"Hugging Face answered with HTTP {status} for {repository}. {way_out}") from None
    except httpx2.HTTPError:
        raise OutriderError(
            "Hugging Face cannot be reached: you may be offline. Check the connection and try again. "
            "A download goes on from where it stopped."
        ) from None


def ask(repository: str, question: Callable[[], Item], tick: Tick) -> Item:
    def answer() -> Generator[Item]:
        yield question()

    with explained(repository), closing(_in_background(answer(), tick)) as answers:
        return next(answers)


def read(file: RemoteFile, start: int, stop: int, tick: Tick) -> Generator[bytes]:
    """The bytes from `start` up to `stop`. Close it to leave early."""
    with explained(file.repository):
        yield from _in_background(_read_with_retries(file, start, stop), tick)


def _read_with_retries(file: RemoteFile, start: int, stop: int) -> Generator[bytes]:
    pauses = iter(RETRY_PAUSES)
    while start < stop:
        try:
            with closing(_read_once(file, start, min(stop, start + _REQUEST_BYTES))) as chunks:
                for chunk in chunks:
                    if chunk:
                        start, pauses = start + len(chunk), iter(RETRY_PAUSES)
                    yield chunk
        except (httpx2.TransportError, errors.HfHubHTTPError) as error:
            asked = _asked_pause(error.response) if isinstance(error, errors.HfHubHTTPError) else 0
            if asked is None or (pause := next(pauses, None)) is None:
                raise
            until = time.monotonic() + max(pause, asked)
            while (left := until - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))
                yield b""  # a chance to learn that nobody is listening any more


def _asked_pause(reply: httpx2.Response) -> int | None:
    """The seconds that the hub wants us to wait, or None where trying again is of no use."""
    if reply.status_code < 500 and reply.status_code not in _PASSING:
        return None
    limit, after = parse_ratelimit_headers(reply.headers), reply.headers.get("Retry-After", "")
    seconds = int(after) if after.isdecimal() else 0
    if limit and not limit.remaining:
        seconds = max(seconds, limit.reset_in_seconds)
    return seconds if seconds <= _LONGEST_PAUSE else None


def _read_once(file: RemoteFile, start: int, stop: int) -> Generator[bytes]:
    url = hf_hub_url(file.repository, file.name, revision=file.revision)
    # The client drops the token when a redirect leads to another host.
    headers = build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    with get_session().stream(
        "GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    ) as reply:
        hf_raise_for_status(reply)
        position = start if reply.status_code == httpx2.codes.PARTIAL_CONTENT else 0  # it may ignore ranges
        for chunk in reply.iter_bytes():
            yield chunk[max(start - position, 0) : stop - position]
            position += len(chunk)
            if position >= stop:
                return
    raise httpx2.ReadError("The reply ended early.")


def _in_background(items: Generator[Item], tick: Tick) -> Generator[Item]:
    """A socket cannot be interrupted, so another thread waits on it."""
    mail: queue.Queue[tuple[Item] | Exception | None] = queue.Queue(maxsize=16)
    abandoned = threading.Event()

    def post(letter: tuple[Item] | Exception | None) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                mail.put(letter, timeout=_POLL_SECONDS)
                return True
        return False

    def produce() -> None:
        try:
            with closing(items):
                if all(post((item,)) for item in items):
                    post(None)
        except Exception as error:
            post(error)

    threading.Thread(target=produce, name="outrider-hub", daemon=True).start()
    try:
        while True:
            tick()
            try:
                letter = mail.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if letter is None:
                return
            if isinstance(letter, Exception):
                raise letter
            yield letter[0]
    finally:
        abandoned.set()
