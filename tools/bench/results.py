"""Turns samples into a table of medians and ratios, comparing like only with like.

A virtual machine's processors move. Between near ones a cache line travels several times as fast
as between far ones, and every figure follows. So a probe times a cache line before and after each
run, and runs are compared only if all their probes saw the same placement.
"""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import Iterator, Optional

OURS = 'parcelport'

# A probe that is this much slower than the fastest of a placement saw another placement.
PLACEMENT_SPREAD = 1.8

TIME_UNITS = {'µs': 1e6, 'ns': 1e9}
RATE_UNITS = {'M/s': 1e-6, 'MiB/s': 1}  # A row in MiB/s has messages of 1 MiB.


@dataclass(frozen=True)
class Target:
    """The most that our time, or the least that our rate, may be of a peer's."""
    peer: str
    ratio: float


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    unit: str
    commands: dict[str, list[str]]  # By contender.
    target: Optional[Target] = None

    def figure(self, seconds: float) -> float:
        if self.unit in TIME_UNITS:
            return seconds * TIME_UNITS[self.unit]
        return RATE_UNITS[self.unit] / seconds


@dataclass(frozen=True)
class Sample:
    seconds: float
    probe_before: float
    probe_after: float


@dataclass(frozen=True)
class Measurement:
    row: Row
    contender: str
    sample: Sample


def placements(probes: list[float]) -> dict[float, float]:
    """Maps each probe to the median of those that saw the same placement."""
    groups: list[list[float]] = []
    for probe in sorted(probes):
        if not groups or probe > groups[-1][0] * PLACEMENT_SPREAD:
            groups.append([])
        groups[-1].append(probe)
    return {probe: median(group) for group in groups for probe in group}


def figures_by_placement(row: Row,
                         measurements: list[Measurement]) -> dict[float, dict[str, list[float]]]:
    """Leaves out each run during which the processors moved."""
    placement_of = placements([probe for each in measurements
                               for probe in (each.sample.probe_before, each.sample.probe_after)])
    figures: dict[float, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for measurement in measurements:
        sample = measurement.sample
        placement = placement_of[sample.probe_before]
        if measurement.row is row and placement_of[sample.probe_after] == placement:
            figures[placement][measurement.contender].append(row.figure(sample.seconds))
    return figures


def wanting(row: Row, measurements: list[Measurement], runs: int) -> list[str]:
    """The contenders that lack runs, in the placement that lacks the fewest."""
    def lacking(figures: dict[str, list[float]]) -> list[str]:
        return [contender for contender in row.commands
                for _ in range(len(figures[contender]), runs)]
    fewest = min(map(lacking, figures_by_placement(row, measurements).values()), key=len,
                 default=list(row.commands))
    return list(dict.fromkeys(fewest))


def number(value: float) -> str:
    return f'{value:,.0f}' if value >= 100 else f'{value:#.3g}'


def verdict(row: Row, peer: str, ratio: float) -> str:
    if not row.target or row.target.peer != peer:
        return ''
    if row.unit in TIME_UNITS:
        return f'≤ {row.target.ratio:g}, {"met" if ratio <= row.target.ratio else "MISSED"}'
    return f'≥ {row.target.ratio:g}, {"met" if ratio >= row.target.ratio else "MISSED"}'


def lines_of(row: Row, figures: dict[float, dict[str, list[float]]]) -> Iterator[list[str]]:
    for peer in (contender for contender in row.commands if contender != OURS):
        shared = [placement for placement in sorted(figures)
                  if figures[placement][OURS] and figures[placement][peer]]
        if not shared:
            yield [row.name, row.unit, '', peer, '', '', 'no like runs', '', '0']
        for placement in shared:
            ours, theirs = figures[placement][OURS], figures[placement][peer]
            ratio = median(ours) / median(theirs)
            yield [row.name, row.unit, number(median(ours)), peer, number(median(theirs)),
                   number(ratio), verdict(row, peer, ratio), f'{placement * 1e9:.0f}',
                   f'{len(ours)}, {len(theirs)}']


def markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    ruled = [lines[0], ['-' * width for width in widths], *lines[1:]]
    return '\n'.join('| ' + ' | '.join(map(str.ljust, line, widths)) + ' |' for line in ruled)


def table(measurements: list[Measurement]) -> str:
    lines = [['Work', 'Unit', OURS, 'Peer', "Peer's", 'Ratio', 'Target', 'Line, ns', 'Runs']]
    for row in dict.fromkeys(each.row for each in measurements):
        lines += lines_of(row, figures_by_placement(row, measurements))
    return markdown(lines)
