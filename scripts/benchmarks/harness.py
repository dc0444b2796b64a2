"""Runs trials in turn, so that both sides of a ratio meet the same machine, and keeps figures."""

import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests import postgres

Trial = Callable[[], float]
"""Does some work, checks every answer, and returns one sample."""


@dataclass
class Figure:
    work: str
    database: str
    unit: str
    ours: list[float]
    against: str | None = None
    theirs: list[float] = field(default_factory=list)
    at_least: float | None = None
    """A goal for the ratio, or for our own figure if there is no peer."""
    at_most: float | None = None

    @property
    def value(self) -> float:
        """Our median, over the peer's if there is one."""
        theirs = statistics.median(self.theirs) if self.theirs else 1
        return statistics.median(self.ours) / theirs

    @property
    def charted(self) -> bool:
        """Whether this is a race against other software, and not against ourselves."""
        rival = self.against is not None and not self.against.startswith("itself")
        return rival and self.at_least is not None

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most


@dataclass
class Bench:
    server_url: str
    databases: list[str]
    quick: bool
    on_figure: Callable[[Figure], None]
    rounds: int = 5

    def size(self, full: int) -> int:
        """`--quick` shrinks the work fifty times."""
        return max(full // 50, 10) if self.quick else full

    @contextmanager
    def database(self, kind: str) -> Iterator[str]:
        """The URL of an empty database: `PostgreSQL` or `SQLite`."""
        if kind == "PostgreSQL":
            with postgres.new_database(self.server_url) as url:
                yield url
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield f"sqlite:///{Path(folder, 'bench.db')}"

    def sample(self, trials: Mapping[str, Trial], rounds: int = 0) -> dict[str, list[float]]:
        samples: dict[str, list[float]] = {name: [] for name in trials}
        for _ in range(1 if self.quick else rounds or self.rounds):
            for name, trial in trials.items():
                gc.collect()
                samples[name].append(trial())
        return samples

    def compare(
        self,
        work: str,
        database: str,
        ours: Trial,
        against: str,
        theirs: Trial,
        *,
        unit: str = "/s",
        at_least: float | None = None,
        at_most: float | None = None,
        rounds: int = 0,
    ) -> None:
        both = self.sample({"ours": ours, "theirs": theirs}, rounds)
        self.on_figure(
            Figure(work, database, unit, both["ours"], against, both["theirs"], at_least, at_most)
        )

    def measure(
        self,
        work: str,
        database: str,
        trial: Trial,
        *,
        unit: str,
        at_most: float | None = None,
        rounds: int = 0,
    ) -> None:
        samples = self.sample({"ours": trial}, rounds)["ours"]
        self.on_figure(Figure(work, database, unit, samples, at_most=at_most))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def expect(right: object, what: str) -> None:
    """A wrong answer voids the run: speed means nothing without it."""
    if not right:
        raise SystemExit(f"wrong answer in the benchmark: {what}")
