"""Looks for cliffs: sizes that are slower than the best peer, or than a parcel twice as large."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from contenders import Field
from placement import Placed
from results import failures, markdown, number
from rows import KIB, MIB, Case, Entry, Row, peers_for

TOLERANCE = 1.1
# The first size that is sent eagerly, that takes two pieces, and that goes by rendezvous.
THRESHOLDS = {'shm': [4073, 15345, 128 * KIB], 'tcp': [4073, 66545, 256 * KIB]}
# Of the source and the destination in their pages. The second is the worst for a copy on some
# processors, where each load then waits for an earlier store that seems to have its address.
ALIGNMENTS = (0, 0), (0, 16), (3, 2049)
UNITS = {'latency': 'µs', 'stream': 'MiB/s'}
MOST_RUNS = 40  # A cliff that has lasted for this many is not measured again.


def size_text(size: int) -> str:
    for unit, name in (MIB, 'MiB'), (KIB, 'KiB'):
        if size % unit == 0:
            return f'{size // unit} {name}'
    return f'{size} B'


def sizes(provider: str) -> list[int]:
    return sorted({1 << power for power in range(27)}
                  | {size - step for size in THRESHOLDS[provider] for step in (0, 1)})


def sweep_rows(field: Field) -> list[Row]:
    def peers(case: Case) -> list[Entry]:
        """Larger active messages take the same rendezvous as tagged ones."""
        left_out = field.tuned_peers() + (field.ucxs('am') if case.size > 256 * KIB else [])
        return [entry for entry in peers_for(field, case) if entry.contender not in left_out]

    cases = [Case(workload, size, offsets=offsets) for workload in UNITS for offsets in ALIGNMENTS
             for size in sizes(field.provider)]
    return [Row(f'{field.provider}, sweep of {case.workload}, offsets {offsets_text(case)}, '
                f'{size_text(case.size)}', UNITS[case.workload], Entry(field.ours(), case),
                peers(case))
            for case in cases]


def offsets_text(case: Case) -> str:
    return '{},{}'.format(*case.offsets)


def curves(rows: list[Row]) -> dict[tuple[str, str, str], list[Row]]:
    """By provider, workload and offsets."""
    found = defaultdict(list)
    for row in rows:
        case = row.ours.case
        found[row.ours.contender.provider, case.workload, offsets_text(case)].append(row)
    return found


@dataclass(frozen=True)
class Comparison:
    row: Row
    other: Row  # The same row, for a comparison with its best peer.
    slowdown: float  # Our time for a message, over the other's.
    runs: int


def best_sampled(row: Row, placed: Placed) -> list[float]:
    """The placement with most of our runs. The largest sizes have few, and one may stall."""
    return sorted(placed.shared(row), key=lambda at: -placed.count(row.ours, at))[:1]


def with_peers(curve: list[Row], placed: Placed) -> Iterator[Comparison]:
    for row in curve:
        for at in best_sampled(row, placed):
            ours, best = placed.seconds(row.ours, at), placed.best(row.peers, at)
            if ours and best:
                yield Comparison(row, row, ours / best[0], placed.count(row.ours, at))


def with_doubles(curve: list[Row], placed: Placed) -> Iterator[Comparison]:
    for row in curve:
        # A size just past a threshold has no exact double, and takes one that is a little smaller.
        doubles = [other for other in curve if other.ours.case.size >= 1.99 * row.ours.case.size]
        for double in doubles[:1]:
            for at in best_sampled(Row('', '', row.ours, [double.ours]), placed):
                ours, theirs = placed.seconds(row.ours, at), placed.seconds(double.ours, at)
                if ours and theirs:
                    yield Comparison(row, double, ours / theirs, placed.count(row.ours, at))


def cliffs(rows: list[Row], placed: Placed) -> list[Comparison]:
    return [each for curve in curves(rows).values() for compare in (with_peers, with_doubles)
            for each in compare(curve, placed) if each.slowdown > TOLERANCE]


def doubtful(rows: list[Row], placed: Placed) -> list[Row]:
    """Among so many short runs, noise alone makes some cliffs. More runs level those."""
    found = sorted(cliffs(rows, placed), key=lambda each: (each.runs, each.row.ours.case.size))
    return [row for each in found if each.runs < MOST_RUNS for row in (each.row, each.other)]


def summary(found: list[Comparison], total: int) -> str:
    if not found:
        return 'not compared'
    over = [each for each in found if each.slowdown > TOLERANCE]
    worst = max(found, key=lambda each: each.slowdown)
    listed = ', '.join(f'{size_text(each.row.ours.case.size)} ({number(each.slowdown)})'
                       for each in over or [worst])
    missing = f'; {total - len(found)} not compared' if len(found) < total else ''
    return f'{"" if over else "at worst "}{listed}{missing}'


def report(rows: list[Row], placed: Placed) -> str:
    lines = [['Work', 'Offsets', "Our time, to the best peer's", 'To ours at twice the size']]
    for (provider, workload, offsets), curve in curves(rows).items():
        with_double = sum(1.99 * row.ours.case.size <= curve[-1].ours.case.size for row in curve)
        lines.append([f'{provider}, {workload}', offsets,
                      summary(list(with_peers(curve, placed)), len(curve)),
                      summary(list(with_doubles(curve, placed)), with_double)])
    return markdown(lines) + failures(rows, placed)
