"""The tokens that Outrider and llama-server read over one scripted agent task of 30 steps.

python -m tests.benchmarks.agent_reading MAIN.gguf LLAMA_SERVER [--threads N]

Both have their default caches. It counts tokens, not time, so any hybrid with a template for tools will do.
Exits 1 when Outrider reads more.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"{name} a file", "parameters": PATH}}
    for name in ("read", "check", "format")
]
RULES = " ".join(f"Rule {number}: keep change {number} small, and test it." for number in range(40))
# Each conversation's questions, as the number of calls that each takes. With the titles, 30 requests.
CONVERSATIONS = ((7, 4, 3), (6, 3))


def steps():
    for number, questions in enumerate(CONVERSATIONS):
        messages = [{"role": "system", "content": RULES}]
        for index, calls in enumerate(questions):
            question = f"Mend fault {number}.{index}, and say what was wrong."
            messages.append({"role": "user", "content": question})
            yield {"messages": messages, "tools": TOOLS}
            if not index:
                yield {"messages": [{"role": "user", "content": f"Write a short title for this: {question}"}]}
            for call in range(calls):
                name = f"part{number}{index}{call}"
                function = {"name": "read", "arguments": json.dumps({"path": f"{name}.py"})}
                lines = [f"{name}_{line} = {line * 7}" for line in range(4 + call * 5 % 17)]
                messages += [
                    {
                        "role": "assistant",
                        "content": "",
                        "reasoning_content": f"I should look at {name} next.",
                        "tool_calls": [{"id": name, "type": "function", "function": function}],
                    },
                    {"role": "tool", "tool_call_id": name, "content": "\n".join(lines)},
                ]
                yield {"messages": messages, "tools": TOOLS}
            messages.append(
                {"role": "assistant", "content": "A sign was wrong.", "reasoning_content": "Done."}
            )


@contextmanager
def served(*command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, quiet = f"http://127.0.0.1:{port}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), DIRECT.open(f"{url}/v1/models"):
                    break
                time.sleep(0.5)
            yield url
        finally:
            process.terminate()


def counts(url):
    """Each step's tokens, and those of them that were read."""
    for step in steps():
        body = json.dumps(step | {"model": "any", "max_tokens": 8, "temperature": 0}).encode()
        request = urllib.request.Request(
            f"{url}/v1/chat/completions", body, {"Content-Type": "application/json"}
        )
        with DIRECT.open(request) as response:
            usage = json.load(response)["usage"]
        yield usage["prompt_tokens"], usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("main")
    parser.add_argument("llama_server")
    parser.add_argument("--threads", default="2")
    given, read = parser.parse_args(), []
    for name, *command in (
        ("Outrider", sys.executable, "-m", "outrider", "serve", "--main", given.main, "--ctx", "16384"),
        ("llama-server", given.llama_server, "--model", given.main, "--ctx-size", "16384"),
    ):
        with served(*command, "--threads", given.threads) as url:
            tokens, each = zip(*counts(url), strict=True)
        read.append(sum(each))
        print(f"{name} read {sum(each):,} of {sum(tokens):,} tokens in {len(each)} steps:", *each, flush=True)
    sys.exit(read[0] > read[1])


if __name__ == "__main__":
    main()
