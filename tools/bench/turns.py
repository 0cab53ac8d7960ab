"""Has the contenders of some rows take turns, and outlasts those that fail."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Optional, Protocol

from contenders import Contender
from placement import Placed
from record import Record
from rows import MIB, Entry, Row
from running import Failure, Running, Sample

ABSENT = 'absent'
MOST_FAILURES = 3  # Then a contender is not started again, since each may cost a timeout.


class Runner(Protocol):
    version: str

    def measure(self, case: str, runs: int, microseconds: int) -> list[Sample]: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Effort:
    turns: int  # In a round. Each round starts the programs afresh.
    runs: int  # In a turn.
    microseconds: int  # In a run.
    spare_seconds: float  # For each round, to spend at the end on rows that need more.
    start: Callable[[Contender], Runner] = lambda contender: Running(contender.command)
    doubtful: Callable[[list[Row], Placed], list[Row]] = lambda rows, placed: []


class Turns:
    def __init__(self, effort: Effort, record: Record, preferred: Optional[float] = None) -> None:
        self.effort, self.record, self.preferred = effort, record, preferred
        self.running: dict[Contender, Runner] = {}
        self.failures: Counter[Contender] = Counter()

    def take(self, entry: Entry) -> None:
        contender, record = entry.contender, self.record
        if not contender.command:
            record.failures[entry.key] = ABSENT
        elif self.failures[contender] >= MOST_FAILURES:
            record.failures.setdefault(entry.key, 'it had failed too often')
        if entry.key in record.failures:
            return
        # A stream of large messages needs time to fill its pipeline, and a huge one is long anyway.
        size = entry.case.size
        microseconds = self.effort.microseconds * (3 if size >= MIB // 2 else 1)
        runs = 1 if size > 4 * MIB else self.effort.runs
        try:
            if contender not in self.running:
                self.running[contender] = self.effort.start(contender)
                if version := self.running[contender].version:
                    record.versions[contender.name] = version
            samples = self.running[contender].measure(str(entry.case), runs, microseconds)
            record.samples.setdefault(entry.key, []).extend(samples)
        except Failure as failure:
            if contender in self.running:
                self.running.pop(contender).close()
            self.failures[contender] += 1
            record.failures[entry.key] = str(failure)

    def take_all(self, rows: Iterable[Row], deadline: float = float('inf')) -> None:
        """Rows that share an entry share its runs. No contender always follows the same one."""
        taken: set[str] = set()
        for row in rows:
            if time.monotonic() > deadline:
                return
            entries = [entry for entry in row.entries() if entry.key not in taken]
            taken.update(entry.key for entry in entries)
            for entry in random.sample(entries, len(entries)):
                self.take(entry)

    def wanting(self, rows: list[Row], rounds: int) -> list[Row]:
        placed = Placed(self.record, self.preferred)
        if not placed.placements:
            return []

        def lacks_runs(row: Row) -> bool:
            runs = 1 if row.ours.case.size > 4 * MIB else self.effort.runs
            return any(3 * placed.count(entry, placed.placements[0])
                       < rounds * self.effort.turns * runs for entry in placed.rivals(row))
        return list(dict.fromkeys([*self.effort.doubtful(rows, placed), *filter(lacks_runs, rows)]))

    def close(self) -> None:
        while self.running:
            self.running.popitem()[1].close()


def measure(rows: list[Row], effort: Effort, rounds: int, record: Record,
            preferred: Optional[float] = None) -> None:
    turns = Turns(effort, record, preferred)
    try:
        for _ in range(rounds):
            turns.close()
            for _ in range(effort.turns):
                turns.take_all(rows)
        deadline = time.monotonic() + rounds * effort.spare_seconds
        while time.monotonic() < deadline and (wanting := turns.wanting(rows, rounds)):
            turns.take_all(wanting, deadline)
    finally:
        turns.close()
