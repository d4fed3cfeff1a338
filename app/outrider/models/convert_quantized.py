"""Quantises a GGUF in a child process: this one never loads llama.cpp, and Cancel ends the child."""

import multiprocessing
import os
import signal
from multiprocessing.connection import Connection
from pathlib import Path

from outrider.errors import OutriderError
from outrider.files import replacing
from outrider.models.progress import Report


def quantize(source: Path, target: Path, quantisation: str, name: str, report: Report) -> None:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with replacing(target) as scratch, receiver:
        child = context.Process(target=_work, args=(source, scratch, quantisation, sender), daemon=True)
        with sender:
            child.start()
        try:
            message: float | str | None = 0.0
            while isinstance(message, float):
                report(f"Quantising {name} to {quantisation}", message)
                if receiver.poll(0.1):
                    message = receiver.recv()
        except EOFError:
            message = "llama.cpp's process died."
        finally:
            child.kill()
            child.join()
        if message is not None:
            raise OutriderError(f"{name} could not be quantised: {message}")


def _work(source: Path, target: Path, quantisation: str, sender: Connection) -> None:
    """Sends fractions, then None for success or the text of a failure."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the parent too, which ends us

    def send(message: float | str | None) -> None:
        try:
            sender.send(message)
        except OSError:  # the parent is gone
            os._exit(1)

    try:
        from outrider.runtime import quantize as native

        native.quantize(source, target, quantisation, send)
    except Exception as error:
        send(str(error))
    else:
        send(None)
