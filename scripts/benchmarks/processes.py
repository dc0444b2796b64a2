"""Servers and commands that a benchmark starts, on loopback, and stops again."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarks.harness import expect
from tests.support import SECRET

IDLEDGER = str(Path(sys.executable).with_name("idledger"))
CORES = sorted(os.sched_getaffinity(0))


def environment(url: str) -> dict[str, str]:
    return os.environ | {"IDLEDGER_DATABASE_URL": url, "IDLEDGER_JWT_SECRET": SECRET}


def pinned(core: int | None, command: Sequence[object]) -> list[str]:
    return [*(() if core is None else ("taskset", "-c", str(core))), *map(str, command)]


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Ran(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def idledger(url: str, *arguments: object) -> Ran:
    """Run the command to its end, start-up included."""
    started, peak = time.perf_counter(), 0.0
    command = [IDLEDGER, *map(str, arguments)]
    with subprocess.Popen(command, env=environment(url), stdout=subprocess.PIPE, text=True) as run:
        while True:
            try:
                output, _ = run.communicate(timeout=0.1)
                break
            except subprocess.TimeoutExpired:
                # Not rusage, which would count the memory that this process had when it forked.
                with suppress(IndexError):
                    peak = peak_megabytes(run.pid)
    expect(run.returncode == 0, f"idledger {arguments[0]} failed")
    return Ran(output, time.perf_counter() - started, peak)


@contextmanager
def on_core(core: int) -> Iterator[None]:
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)
