"""Turns placed runs into tables of medians and ratios."""

from typing import Optional

from contenders import FLOORS, OURS, PEERS
from placement import Placed
from rows import TIME_UNITS, Entry, Row
from running import UNPLACED
from turns import ABSENT

HEADLINES = '8 B latency', '8 B rate, streamed', '8 B rate, coalesce=off', '1 MiB stream'


def number(value: float) -> str:
    return f'{value:,.0f}' if value >= 99.95 else f'{value:#.3g}'


def markdown(lines: list[list[str]]) -> str:
    lines = [[' '.join(cell.replace('|', r'\|').split()) for cell in line] for line in lines]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    ruled = [lines[0], ['-' * width for width in widths], *lines[1:]]
    return '\n'.join('| ' + ' | '.join(map(str.ljust, line, widths)) + ' |' for line in ruled)


def nanoseconds(placement: float) -> str:
    return f'{placement * 1e9:.0f}'


def at_defaults(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.contender.is_tuned]


def ratio_to_best(row: Row, peers: list[Entry], placed: Placed, at: float) -> Optional[float]:
    ours, best = placed.seconds(row.ours, at), placed.best(peers, at)
    return row.figure(ours) / row.figure(best[0]) if ours and best else None


def why_not(entries: list[Entry], placed: Placed) -> str:
    reasons = {placed.record.failures.get(entry.key) for entry in entries}
    return 'no like runs' if None in reasons else ABSENT if reasons == {ABSENT} else 'failed'


def comparison(row: Row, placed: Placed) -> dict[str, str]:
    cells = {'Work': row.name, 'Unit': row.unit}
    at, *elsewhere = placed.shared(row) or [UNPLACED]
    peers = at_defaults(row.peers)
    ours, best = placed.seconds(row.ours, at), placed.best(peers, at)
    cells[OURS] = number(row.figure(ours)) if ours else why_not([row.ours], placed)
    if not (ours and best):
        return cells | {'Best peer': '' if best or not peers else why_not(peers, placed)}

    name = best[1].contender.name
    ratio = row.figure(ours) / row.figure(best[0])
    cells['Best peer'] = number(row.figure(best[0])) + ('' if name == OURS else f', {name}')
    cells['Ratio'] = number(ratio)
    slow = [placed.percentile(entry, at) for entry in (row.ours, best[1])]
    if row.unit in TIME_UNITS and all(slow):
        cells['99th percentiles'] = ' and '.join(number(row.figure(each or 0)) for each in slow)
    tuned = placed.best(row.peers, at)
    if tuned and tuned != best:
        cells['To a tuned peer'] = number(row.figure(ours) / row.figure(tuned[0]))
    cells['Line, ns'] = '' if at == UNPLACED else nanoseconds(at)
    cells['Elsewhere'] = ', '.join(
        f'{number(other)} at {nanoseconds(at)}' for at in sorted(elsewhere)
        if (other := ratio_to_best(row, peers, placed, at)))
    return cells


def without_empty_columns(headings: list[str], lines: list[dict[str, str]]) -> str:
    headings = [heading for heading in headings if any(line.get(heading) for line in lines)]
    return markdown([headings, *([line.get(heading, '') for heading in headings]
                                 for line in lines)])


def failures(rows: list[Row], placed: Placed) -> str:
    """A list to go under a table, with one line for each contender and reason."""
    lines = dict.fromkeys(
        f'- {entry.contender.name} is absent.' if reason == ABSENT else
        f"- `{entry.contender}` failed, and is left out: `{reason.replace('`', chr(39))}`"
        for row in rows for entry in row.entries()
        if (reason := placed.record.failures.get(entry.key)))
    return '\n\n' + '\n'.join(lines) if lines else ''


def ratios(rows: list[Row], placed: Placed) -> str:
    headings = ['Work', 'Unit', OURS, 'Best peer', 'Ratio', 'To a tuned peer',
                '99th percentiles', 'Line, ns', 'Elsewhere']
    return (without_empty_columns(headings, [comparison(row, placed) for row in rows])
            + failures(rows, placed))


def headline(rows: list[Row], placed: Placed) -> str:
    """A few rows of the main table, with the providers side by side."""
    lines: dict[str, dict[str, str]] = {}
    for row in rows:
        provider, work = row.name.split(', ', 1)
        if work in HEADLINES:
            cells = comparison(row, placed)
            lines.setdefault(work, {'Work': f'{work}, {row.unit}'}).update(
                {provider: cells[OURS], f'Best peer on {provider}': cells['Best peer']})
    headings = dict.fromkeys(heading for line in lines.values() for heading in line)
    return without_empty_columns(list(headings), list(lines.values()))


def figures_of(row: Row, placed: Placed) -> dict[str, str]:
    at = (placed.shared(row) or [UNPLACED])[0]

    def figure(entries: list[Entry]) -> str:
        best = placed.best(entries, at)
        return number(row.figure(best[0])) if best else why_not(entries, placed)

    cells = {'Work': row.name, 'Unit': row.unit}
    for name in dict.fromkeys(entry.contender.name for entry in row.entries()):
        entries = [entry for entry in row.entries() if entry.contender.name == name]
        plain, tuned = figure(at_defaults(entries)), figure(entries)
        cells[name] = plain if tuned == plain or not tuned[0].isdigit() else f'{plain} ({tuned})'
    return cells


def everyone(rows: list[Row], placed: Placed) -> str:
    """Each contender's best figure, and in brackets a better one that tuning gave."""
    return without_empty_columns(
        ['Work', 'Unit', OURS, *PEERS, *FLOORS],
        [figures_of(row, placed) for row in rows if row.peers[0].contender.name in PEERS])
