"""Ctrl+Z, a closed lid or a paused machine is nobody's stall."""

import subprocess
import sys

import psutil
import pytest

WAITING = """
import multiprocessing, os, sys, threading, types
from outrider.engine.client import _speaks_within
ours, theirs = multiprocessing.Pipe()
def answer():
    sys.stdin.readline()
    threading.Timer(0.05, theirs.send, [1]).start()
threading.Thread(target=answer).start()
print(os.getpid(), flush=True)
assert _speaks_within(types.SimpleNamespace(connection=ours), 1.0)
"""
RENDERING = """
import datetime, os, sys
from outrider.prompting import template
template.TIME_LIMIT_SECONDS = 1.0
def stall(_):
    print(os.getpid(), flush=True)
    return sys.stdin.readline()
now = type("Now", (datetime.datetime,), {"strftime": staticmethod(stall)}).now()
source = "{{ strftime_now('') }}{% for n in range(9) %}{{ n }}{% endfor %}"
template.ChatTemplate(source, "", "").render([], {}, now)
"""


@pytest.mark.parametrize("script", [WAITING, RENDERING], ids=["a remote device", "a template"])
def test_time_spent_suspended_counts_against_no_deadline(script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        python = psutil.Process(int(process.stdout.readline()))  # on Windows, a child of the one we started
        python.suspend()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.3)
        python.resume()
        process.communicate(b"\n")
    assert process.returncode == 0
