"""Timing one call in a fork of this process, which a limit can stop. It needs Linux."""

import ctypes
import gc
import json
import os
import re
import signal
import time
from pathlib import Path

SECONDS_TO_PREPARE = 120
_SECONDS_TO_REPEAT = 0.04


def measure(prepare, limit, short, judge=None):
    """The ``seconds`` and ``bytes`` of the call that ``prepare()`` returns.

    If the limit stops it, ``seconds`` is the limit and ``stopped`` is set. If it fails, there is
    only ``error``. A call that takes less than ``short`` seconds is repeated, and its best counts.
    ``judge`` gives the ``rmse`` of the call's result.
    """
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            _report(prepare, limit, short, judge, writing)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        lines = pipe.readlines()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    result = json.loads(lines[-1])
    if result.get("stopped") and status != -signal.SIGALRM:
        return {"error": f"It ended with status {status}."}
    return result


def _report(prepare, limit, short, judge, pipe):
    """Each message holds for as long as no other follows, since a signal may end the process."""

    def say(**message):
        os.write(pipe, json.dumps(message).encode() + b"\n")

    say(error="It ended while preparing.")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_PREPARE)
        call = prepare()
        gc.freeze()  # or the collector would copy every page of the parent's objects
        before = _reset_peak()
        say(seconds=limit, stopped=True)
        signal.setitimer(signal.ITIMER_REAL, limit)
        results = []
        times = [_time(lambda: results.append(call()))]
        signal.setitimer(signal.ITIMER_REAL, 0)
        peak = _memory("VmHWM") - before
        # A first call also pays for the fork's page faults, which matters only in a short one.
        enough = _SECONDS_TO_REPEAT if times[0] < short else 0
        while sum(times[1:]) < enough:
            times.append(_time(call))
        say(seconds=min(times), bytes=peak, rmse=judge and judge(results[0]))
    except (Exception, SystemExit) as error:
        say(error=f"{type(error).__name__}: {error}"[:300])


def _time(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _reset_peak():
    ctypes.CDLL(None).malloc_trim(0)  # free pages that are still resident would hide allocations
    Path("/proc/self/clear_refs").write_text("5")
    return _memory("VmRSS")


def _memory(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
