"""A stand-in for Hugging Face on loopback: the hub, and the file server that it redirects to."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants

from outrider.models.hub import transfer
from tests.support.loopback import serving

COMMIT = "c0ffee00" * 5
TOKEN = "hf_standInToken"


@dataclass
class Hub:
    repositories: dict = field(default_factory=dict)  # name -> file name -> bytes
    gated: set = field(default_factory=set)
    lists_sizes: bool = True
    ignores_ranges: bool = False
    corrupts: bool = False
    drops: list = field(default_factory=list)  # each of the next replies is cut after this many bytes
    refusals: list = field(default_factory=list)  # (status, headers) of each of the next replies
    stalls_after: int | None = None  # a reply hangs after this many bytes, until `resume` is set
    resume: threading.Event = field(default_factory=threading.Event)
    ranges: list = field(default_factory=list)  # (file name, first byte) of each request for content
    file_server_tokens: list = field(default_factory=list)
    address: str = ""
    file_server: str = ""


class _Handler(BaseHTTPRequestHandler):
    hub: Hub

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if path == "/api/models":
            self._search(parse_qs(urlsplit(self.path).query)["search"][0])
        elif match := re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/revision/(.+))?", path):
            self._list(*match.groups())
        elif match := re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)", path):
            self._redirect(*match.groups())
        elif match := re.fullmatch(r"/content/([^/]+/[^/]+)/(.+)", path):
            with suppress(ConnectionError):  # a client may leave early
                self._send_content(*match.groups())
        else:
            self._reply(404)

    do_HEAD = do_GET

    def _reply(self, status, headers=(), body=b"", length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _search(self, text):
        found = [{"id": name, "downloads": 1234} for name in self.hub.repositories if text in name]
        self._reply(200, body=json.dumps(found).encode())

    def _list(self, repository, revision):
        if repository not in self.hub.repositories:
            return self._reply(401, {"X-Error-Code": "RepoNotFound"})
        if revision not in (None, "main", COMMIT):
            return self._reply(404, {"X-Error-Code": "RevisionNotFound"})
        siblings = []
        for name, data in self.hub.repositories[repository].items():
            lfs = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "pointerSize": 134}
            siblings.append({"rfilename": name} | ({"lfs": lfs} if self.hub.lists_sizes else {}))
        self._reply(200, body=json.dumps({"id": repository, "sha": COMMIT, "siblings": siblings}).encode())

    def _redirect(self, repository, name):
        if repository not in self.hub.repositories:
            return self._reply(401, {"X-Error-Code": "RepoNotFound"})
        if repository in self.hub.gated and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._reply(401, {"X-Error-Code": "GatedRepo"})
        data = self.hub.repositories[repository][name]
        headers = {
            "Location": f"{self.hub.file_server}/content/{repository}/{name}",
            "X-Repo-Commit": COMMIT,
            "X-Linked-Size": len(data),
            "X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"',
        }
        self._reply(302, headers)

    def _send_content(self, repository, name):
        hub = self.hub
        if hub.refusals:
            return self._reply(*hub.refusals.pop(0))
        data = hub.repositories[repository][name]
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        hub.ranges.append((name, first))
        hub.file_server_tokens.append(self.headers["Authorization"])
        status, body = (200, data) if hub.ignores_ranges else (206, data[first : last + 1])
        if hub.corrupts:
            body = body[:-1] + bytes([body[-1] ^ 1])
        cut = hub.drops.pop(0) if hub.drops else hub.stalls_after
        self._reply(status, body=body[:cut], length=len(body))
        if hub.stalls_after is not None and hub.stalls_after < len(body):
            hub.resume.wait()


def point_client_at(monkeypatch, address):
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The real client talks to this and to nothing else, with no token and an empty cache."""
    state = Hub()
    handler = type("Handler", (_Handler,), {"hub": state})
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(transfer, "RETRY_PAUSES", (0, 0, 0))
    with serving(handler) as state.address, serving(handler) as state.file_server:
        point_client_at(monkeypatch, state.address)
        yield state
        state.resume.set()
        for thread in threading.enumerate():
            if thread.name == "outrider-hub":
                thread.join()
    huggingface_hub.close_session()
