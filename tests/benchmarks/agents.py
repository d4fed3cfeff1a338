"""Has Claude Code and Codex CLI each edit a file through `outrider serve`, with the window's set-up for them.

A scripted model stands in for one that can code. Install @anthropic-ai/claude-code and @openai/codex
with npm, and run this on Linux, in a network namespace that has only loopback:

    unshare -rn sh -c 'ip link set lo up && python -m tests.benchmarks.agents node_modules/.bin'
"""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf

from outrider.api.clients import CLIENTS, Endpoint
from tests.support.api import TOOL_TEMPLATE
from tests.support.tiny import FIRST_BYTE, TURN_END, write_scripted

CONTEXT = 65_536  # the scripted model has a token for each byte
CODEX = "exec --skip-git-repo-check --sandbox workspace-write 'Write the note.'"
PATCH = "*** Begin Patch\n*** Add File: note.txt\n+edited\n*** End Patch\n"


def write_agent(path, name, arguments):
    """It makes one call, and says "Done." once a result has come: the prompt then ends with a tilde."""
    call = f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
    template = TOOL_TEMPLATE + "{% if messages | selectattr('role', 'eq', 'tool') | list %}~{% endif %}"
    write_scripted(path, [call, ord("~"), "Done."], template=template)
    (output,) = (each.data for each in gguf.GGUFReader(path, "r+").tensors if each.name == "output.weight")
    output[[FIRST_BYTE + ord("~"), TURN_END], 1] = 0, 4  # the call ends its turn


def edits(programs, client, model, words, call):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for folder in (home / "work", home / "outrider/models"):
            folder.mkdir(parents=True)
        note = home / "work/note.txt"
        write_agent(home / "outrider/models" / f"{model}.gguf", *call(note))
        empty = {"HOME": scratch, "PATH": f"{programs}:/usr/bin:/bin"}
        serve = [sys.executable, "-m", "outrider", "serve", "--port=0", "--threads=1", f"--ctx={CONTEXT}"]
        own = {"OUTRIDER_HOME": str(home / "outrider"), "PYTHONPATH": ":".join(sys.path)}
        with subprocess.Popen(serve, env=empty | own, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[4]
                command = f"{CLIENTS[client](Endpoint(url, model, CONTEXT, False)).text} {words}"
                done = subprocess.run(
                    ["sh", "-c", command], cwd=note.parent, env=empty, input=b"", timeout=900
                )
            finally:
                server.terminate()
        return done.returncode == 0 and note.exists() and note.read_text() == "edited\n"


TRIALS = {
    "claude": (
        *("Claude Code", "scripted", "--permission-mode acceptEdits --print 'Write the note.'"),
        lambda note: ("Write", {"file_path": str(note), "content": "edited\n"}),
    ),
    "codex": ("Codex CLI", "scripted", CODEX, lambda _: ("exec_command", {"cmd": "echo edited > note.txt"})),
    # Codex offers its custom tool only to a model whose name it knows.
    "codex-custom-tool": ("Codex CLI", "gpt-5.5", CODEX, lambda _: ("apply_patch", {"input": PATCH})),
}

if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    results = {name: edits(Path(sys.argv[1]).resolve(), *TRIALS[name]) for name in sys.argv[2:] or TRIALS}
    print(json.dumps(results))
    sys.exit(not all(results.values()))
