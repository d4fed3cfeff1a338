"""Who is let in, the limits, and clients and engines that go away. All of it on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice

import anthropic
import openai
import psutil
import pytest

from outrider.api import connection, exchange
from outrider.api.body import MAX_BODY_BYTES
from outrider.api.settings import ServeSettings
from outrider.errors import InputError
from outrider.service import serving
from tests.support.api import HI, anthropic_of, client_of, running, until
from tests.support.tiny import write_scripted

KEY, PAGE = "sesame-1234", "http://localhost:3000"
CONTEXT = 2**18  # so that an endless answer outlasts the test


@pytest.fixture(scope="module")
def api(start, endless):
    api = start(api_key=KEY, allowed_hosts=("Study",), allowed_origins=(PAGE + "/",))
    api.http.headers["Authorization"] = f"Bearer {KEY}"
    return api.load(endless, context=CONTEXT, speculation="off")


@pytest.fixture(autouse=True)
def left_idle(request):
    yield
    if "api" in request.fixturenames:
        request.getfixturevalue("api").wait_until_idle()


def raw_request(api, length=None, **fields):
    """A client that has sent its request, and reads nothing."""
    body = json.dumps({"messages": HI, **fields}).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
    client = socket.create_connection(("127.0.0.1", api.port), timeout=60)
    client.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
    return closing(client)


def under_way(api):
    return api.outcomes().count("")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "study"])
def test_any_other_address_needs_a_key(host):
    with pytest.raises(InputError, match="needs an API key"):
        ServeSettings(host)
    assert KEY not in repr(ServeSettings(host, api_key=KEY))


def test_a_wrong_key_is_refused_and_not_repeated(api):
    with client_of(api.url, KEY[:-1]) as client:
        for ask in (client.models.list, lambda: client.chat.completions.create(model="any", messages=HI)):
            with pytest.raises(openai.AuthenticationError, match="missing or wrong") as raised:
                ask()
            assert "sesame" not in str(raised.value) + str(api.outcomes())
    assert api.http.get("/v1/models", headers={"Authorization": ""}).status_code == 401
    assert api.http.get("/health", headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "foreign.example", 403),
        ("Host", "localhost.foreign.example:4747", 403),
        ("Host", "127.0.0.1@foreign.example", 403),
        ("Host", "192.0.2.1", 403),
        ("Host", "LOCALHOST:80", 200),
        ("Host", "[::1]:4747", 200),
        ("Host", "study:4747", 200),
        ("Origin", "https://foreign.example", 403),
        ("Origin", "http://localhost:3001", 403),
        ("Origin", "null", 403),
        ("Origin", PAGE, 200),
    ],
)
def test_foreign_hosts_and_origins(api, header, value, status):
    body = {"messages": HI, "max_tokens": 1}
    response = api.http.post("/v1/chat/completions", json=body, headers={header: value})
    assert response.status_code == status
    assert response.headers.get("access-control-allow-origin") == (PAGE if value == PAGE else None)


def test_anthropics_clients_send_the_key_in_their_own_header(api):
    assert api.anthropic.messages.count_tokens(model="any", messages=HI).input_tokens > 0
    assert api.anthropic.models.list().data[0].id == "endless"
    with (
        anthropic_of(api.url, "wrong") as client,
        pytest.raises(anthropic.AuthenticationError, match="x-api-key"),
    ):
        client.messages.count_tokens(model="any", messages=HI)
    assert api.http.post("/v1/responses", headers={"Authorization": "", "x-api-key": KEY}).status_code == 401


@pytest.mark.parametrize(
    ("route", "types"),
    [
        ("/v1/responses", ["invalid_request_error"] * 3),
        ("/v1/messages", ["authentication_error", "permission_error", "request_too_large"]),
        ("/messages/count_tokens", ["authentication_error", "permission_error", "request_too_large"]),
        ("/infill", ["authentication_error", "permission_error", "invalid_request_error"]),
    ],
)
def test_every_protocol_has_the_guards_and_its_own_errors(api, route, types):
    refusals = [
        api.http.post(route, json={}, headers={"Authorization": "Bearer wrong"}),
        api.http.post(route, json={}, headers={"Host": "host.docker.internal:4747"}),
        api.http.post(route, content=b" " * (MAX_BODY_BYTES + 1)),
    ]
    assert [each.status_code for each in refusals] == [401, 403, 413]
    assert [each.json()["error"]["type"] for each in refusals] == types
    assert "--allow-host host.docker.internal," in refusals[1].text


def test_only_an_allowed_page_passes_the_browsers_preflight(api):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for origin, status in ((PAGE, 200), ("https://foreign.example", 403)):
        headers = {"Origin": origin, "Authorization": "", **asking}
        assert api.http.options("/v1/chat/completions", headers=headers).status_code == status


def test_a_body_over_the_limit(api):
    with raw_request(api, length=MAX_BODY_BYTES + 1) as client:  # refused before it is sent
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    unannounced = (b" " * 2**20 for _ in range(9))
    assert (
        api.http.post("/v1/completions", content=unannounced).json()["error"]["code"] == "request_too_large"
    )


def test_a_body_that_never_comes(api, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.05)
    with raw_request(api, length=1000) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(
    "sent", [b"", b"POST /v1/cha", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET /he"]
)
def test_a_connection_that_says_nothing_is_dropped(api, monkeypatch, sent):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.3)
    with socket.create_connection(("127.0.0.1", api.port), timeout=60) as client:
        client.sendall(sent)
        with client.makefile("rb") as heard:
            assert heard.read().count(b"200 OK") == sent.count(b"health")


def test_a_stream_begins_and_keeps_alive_before_its_first_token(api, monkeypatch):
    monkeypatch.setattr(exchange, "PING_SECONDS", 0.01)
    long = [{"role": "user", "content": "1" * 100_000}]
    for route, body, sign in (
        ("/v1/chat/completions", {"messages": long}, ":"),
        ("/v1/messages", {"messages": long}, "event: ping"),
        ("/v1/responses", {"input": long}, "event: response.in_progress"),
    ):
        with api.http.stream("POST", route, json=body | {"stream": True}) as response:
            assert len(list(islice(filter(sign.__eq__, response.iter_lines()), 3))) == 3
            assert not api.serving.recent[-1].steps


def test_a_stream_that_waits_long_for_its_turn_is_kept_alive_too(api, monkeypatch):
    monkeypatch.setattr(exchange, "PING_SECONDS", 0.01)
    monkeypatch.setattr(exchange, "PATIENCE_SECONDS", 0.05)
    with raw_request(api) as first:
        until(lambda: under_way(api) == 1)
        with api.anthropic.messages.stream(model="any", messages=HI, max_tokens=1) as stream:
            first.close()
            assert stream.get_final_text().strip() == "one"


def test_a_late_failure_reaches_the_package_and_codex(api):
    def fail():
        api.do(lambda: api.serving.refuse_all("It broke."))

    with api.client.responses.create(model="any", input="Hi", stream=True) as stream:
        fail()
        with pytest.raises(openai.APIError, match="It broke"):
            list(stream)
    with api.http.stream("POST", "/v1/responses", json={"input": "Hi", "stream": True}) as response:
        fail()
        last = json.loads(response.read().rpartition(b"data: ")[2])
    assert (last["type"], last["response"]["error"]["message"]) == ("response.failed", "It broke.")


def test_requests_that_are_under_way_as_the_server_stops_get_a_503():
    with ExitStack() as stack:
        with running() as api:
            client = stack.enter_context(raw_request(api, length=1000))
            assert api.http.get("/api/hello").status_code == 200  # by when the other has been read
        assert client.recv(100).startswith(b"HTTP/1.1 503")


def test_a_full_queue_refuses_and_clients_that_leave_free_it(api, monkeypatch):
    monkeypatch.setattr(serving, "MAX_WAITING", 2)
    pid = api.workspace.engine_pid
    with ExitStack() as clients:
        for stream in (False, True, False):
            clients.enter_context(raw_request(api, stream=stream))
        until(lambda: under_way(api) == 3)
        with pytest.raises(openai.RateLimitError, match="2 requests are waiting"):
            api.chat()
    api.wait_until_idle()
    assert api.outcomes()[-4:-1] == ["The client left"] * 3
    assert api.text(max_tokens=2).split() == ["one", "two"] and api.workspace.engine_pid == pid


def test_a_client_that_reads_nothing_holds_no_one_up(api):
    earlier = len(api.outcomes())
    with raw_request(api, stream=True, max_tokens=300):
        until(lambda: len(api.outcomes()) > earlier)
        assert api.text(max_tokens=1).strip() == "one"
        assert api.outcomes()[-2:] == ["Reached the token limit"] * 2


def test_a_stream_that_is_not_read_is_dropped_and_its_answer_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.2)
    loud = write_scripted(tmp_path / "loud.gguf", ["a" * 4000, "b" * 4000], repeat=True)
    with running() as api:
        with raw_request(api.load(loud, context=2**15, speculation="off"), stream=True):
            until(lambda: any(api.outcomes()))
        assert api.outcomes() == ["The client left"]


def test_when_the_engine_dies_the_request_gets_a_503_and_the_next_one_works(endless):
    def kill():
        (engine := psutil.Process(api.workspace.engine_pid)).kill()
        return engine

    with running() as api, ThreadPoolExecutor() as pool:
        api.load(endless, context=CONTEXT, speculation="off")
        doomed = pool.submit(api.chat)
        until(lambda: api.serving.recent and api.serving.recent[-1].steps)
        kill()
        assert doomed.exception().status_code == 503 and "stopped unexpectedly" in str(doomed.exception())

        with api.chat(stream=True) as stream, pytest.raises(openai.APIError, match="stopped unexpectedly"):
            kill()
            list(stream)
        assert api.text(max_tokens=1).strip() == "one"

        api.do(api.workspace.unload)  # by the user, which stands
        api.wait_until_idle()
        with pytest.raises(openai.InternalServerError, match="No model is loaded"):
            api.chat()
        assert api.http.get("/health").status_code == 503 and not api.client.models.list().data
