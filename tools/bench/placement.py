"""Compares like only with like.

A virtual machine's processors move. Between near ones a cache line travels several times as fast
as between far ones, and every figure follows. So a probe times a cache line before and after each
run, and runs are compared only if all their probes saw the same placement. A placement is known by
its median probe.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Optional

from record import Record
from rows import Entry, Row
from running import UNPLACED

# A probe within this factor of a placement's saw that placement.
SPREAD = 1.35


def placements(probes: Iterable[float]) -> dict[float, float]:
    """Maps each probe to its placement, the commonest first. Stray probes cannot split one."""
    left = Counter(probes)
    found: dict[float, float] = {}

    def around(middle: float) -> Counter[float]:
        return Counter({probe: count for probe, count in left.items()
                        if middle / SPREAD <= probe <= middle * SPREAD})

    def middle_of(group: Counter[float]) -> float:
        return sorted(group.elements())[group.total() // 2]

    while left:
        densest = max((around(probe) for probe, _ in left.most_common(8)), key=Counter.total)
        group = around(middle_of(densest))
        found |= dict.fromkeys(group, middle_of(group))
        left -= group
    return found


class Placed:
    """A record's runs by placement, without those during which the processors moved."""

    def __init__(self, record: Record, preferred: Optional[float] = None) -> None:
        self.record = record
        placement_of = placements(probe for samples in record.samples.values()
                                  for sample in samples for probe in sample[1:3] if probe)
        self.placements = list(dict.fromkeys(placement_of.values()))
        placement_of[UNPLACED] = UNPLACED
        if preferred and self.placements:
            _, nearest = min((max(at / preferred, preferred / at), at)
                             for at in self.placements[:3])
            self.placements.sort(key=lambda at: at != nearest)
        self.runs: dict[tuple[str, float], list[float]] = defaultdict(list)
        self.slow_runs: dict[tuple[str, float], list[float]] = defaultdict(list)
        for key, samples in record.samples.items():
            for seconds, before, after, slow_seconds in samples:
                if slow_seconds:
                    self.slow_runs[key, placement_of[after]].append(slow_seconds)
                if placement_of[before] == placement_of[after]:
                    self.runs[key, placement_of[before]].append(seconds)

    def count(self, entry: Entry, placement: float) -> int:
        return len(self.runs.get((entry.key, placement), ()))

    def seconds(self, entry: Entry, placement: float) -> Optional[float]:
        runs = self.runs.get((entry.key, placement))
        return median(runs) if runs and entry.key not in self.record.failures else None

    def percentile(self, entry: Entry, placement: float) -> Optional[float]:
        """The median of the runs' 99th percentiles, for a latency."""
        runs = self.slow_runs.get((entry.key, placement))
        return median(runs) if runs else None

    def rivals(self, row: Row) -> list[Entry]:
        """Ours and the peers, but for those that failed."""
        return [entry for entry in (row.ours, *row.peers) if entry.key not in self.record.failures]

    def shared(self, row: Row) -> list[float]:
        """The placements in which every rival ran, and not just by a stray chance."""
        fewest = {at: min((self.count(entry, at) for entry in self.rivals(row)), default=0)
                  for at in (*self.placements, UNPLACED)}
        return [at for at, count in fewest.items() if count and 5 * count >= max(fewest.values())]

    def best(self, entries: Iterable[Entry], placement: float) -> Optional[tuple[float, Entry]]:
        timed = [(seconds, entry) for entry in entries
                 if (seconds := self.seconds(entry, placement))]
        return min(timed, key=lambda pair: pair[0]) if timed else None
