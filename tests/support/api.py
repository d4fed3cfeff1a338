"""A real server on a free loopback port, and the makers' own clients."""

import threading
import time
from concurrent.futures import Future
from contextlib import closing, contextmanager

import anthropic
import httpx2
import openai

from outrider.api.server import Server
from outrider.api.settings import ServeSettings
from outrider.service.preferences import Preferences
from outrider.service.serving import Serving
from outrider.service.workspace import Workspace
from outrider.settings import LoadSettings, ModelSettings
from tests.support.call import Call
from tests.support.engine_jobs import fix_the_costs

HI = [{"role": "user", "content": "Hi"}]
TOOL_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}"
)


def client_of(url, key="none"):
    """It checks every response against the package's own types, and uses no proxy."""
    http = httpx2.Client(trust_env=False, timeout=120)
    return openai.OpenAI(
        base_url=url, api_key=key, max_retries=0, http_client=http, _strict_response_validation=True
    )


def anthropic_of(url, key="none"):
    http = httpx2.Client(trust_env=False, timeout=120)
    options = {"max_retries": 0, "http_client": http, "_strict_response_validation": True}
    return anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=key, **options)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.01)


class Running:
    def __init__(self, serving, server, key):
        self.serving, self.workspace, self.url, self.port = (
            serving,
            serving.workspace,
            server.url,
            server.port,
        )
        self.client = client_of(server.url, key or "none")
        self.anthropic = anthropic_of(server.url, key or "none")
        self.http = httpx2.Client(base_url=server.url.removesuffix("/v1"), trust_env=False, timeout=120)

    def do(self, action):
        """On the service's own thread."""
        result = Future()

        def run():
            try:
                result.set_result(action())
            except Exception as error:
                result.set_exception(error)

        self.workspace.loop.post(run)
        return result.result(60)

    def load(self, main, draft=None, context=2048, speculation="auto"):
        settings = LoadSettings(ModelSettings(main), draft and ModelSettings(draft), context, threads=1)
        self.do(lambda: self.workspace.set_choice(settings))
        self.speculate(speculation)
        if not self.do(lambda: self.workspace.ready):
            job = self.do(self.workspace.load)
            until(lambda: not job.active, 200)
            assert job.error is None
        return self

    def with_fixed_costs(self):
        job = self.do(lambda: self.workspace.submit(Call(fix_the_costs)))
        until(lambda: not job.active)
        assert job.error is None
        return self

    def speculate(self, speculation):
        self.do(lambda: self.workspace.set_speculation(speculation))

    def chat(self, messages=HI, **options):
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def complete(self, prompt, **options):
        return self.client.completions.create(model="any", prompt=prompt, **options)

    def text(self, **options):
        return self.chat(**options).choices[0].message.content

    def outcomes(self):
        return self.do(lambda: [each.outcome for each in self.serving.recent])

    def wait_until_idle(self):
        until(lambda: all(self.outcomes()) and not self.do(lambda: self.workspace.busy))


@contextmanager
def running(**access):
    """The service runs on a thread of its own, so that the test can be the client."""
    made, stopping = Future(), threading.Event()

    def serve():
        with closing(Workspace(Preferences(read_only=True))) as workspace:
            serving = Serving(workspace)
            with closing(Server(serving, ServeSettings(port=0, **access))) as server:
                made.set_result(Running(serving, server, access.get("api_key")))
                workspace.loop.run_until(stopping.is_set)

    thread = threading.Thread(target=serve)
    thread.start()
    api = made.result(60)
    try:
        with api.client, api.anthropic, api.http:
            yield api
    finally:
        api.workspace.loop.post(stopping.set)
        thread.join()
