import threading

from outrider.errors import InputError
from outrider.service import jobs


def run(work, cancel=False):
    heard = []

    def hear(kind):
        return lambda *values: heard.append((kind, *map(str, values), threading.current_thread().name))

    job = jobs.start(work, **{f"on_{kind}": hear(kind) for kind in ("event", "done", "failed", "cancelled")})
    if cancel:
        job.cancel()
    job.loop.run_until(lambda: not job.active)
    assert {each[-1] for each in heard} == {"MainThread"}
    return [each[:-1] for each in heard]


def test_a_job_reports_in_order_and_ends_once():
    def fail(_):
        raise InputError("No such file.")

    assert run(lambda job: job.report(1) or job.report(2) or 3) == [
        ("event", "1"),
        ("event", "2"),
        ("done", "3"),
    ]
    assert run(fail) == [("failed", "No such file.")]
    assert run(lambda job: job.cancel_event.wait() and job.check(), cancel=True) == [("cancelled",)]
    assert "ZeroDivisionError" in run(lambda _: 1 / 0)[0][1]


def test_an_abandoned_job_is_not_heard_even_if_it_had_finished():
    heard = []
    job = jobs.Job(lambda job: job.report("event") or "result", on_event=heard.append, on_done=heard.append)
    job.ended.connect(lambda: heard.append("ended"))
    job.run()
    job.abandon()
    assert (job.wait(), heard) == ("result", ["ended"])


def test_a_failing_listener_is_reported_and_the_next_still_hears(monkeypatch):
    heard, job = [], jobs.start(bool)
    monkeypatch.setattr("sys.excepthook", lambda kind, *_: heard.append(kind))
    job.ended.connect(lambda: 1 / 0)
    job.ended.connect(lambda: heard.append("next"))
    job.wait()
    assert heard == [ZeroDivisionError, "next"]
