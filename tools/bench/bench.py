"""Runs parcelport and its peers in turn on the same work, and prints medians and ratios."""

import argparse
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import collectives
import failover
import hardware
import losses
import memory
import page
import plots
import rails
import results
import scale
import sweep
import untuned
from contenders import PROVIDERS, Field
from placement import Placed
from real_work import Jobs, real_work_rows
from record import Record
from rows import Row, connected_rows, idle_rows, main_rows, other_rows
from running import Failure
from turns import Effort, measure

CHECKOUT = Path(__file__).resolve().parents[2]
ALL_SIZES = 0, sys.maxsize
CAREFUL = Effort(turns=5, runs=5, microseconds=3000, spare_seconds=3)
BRISK = Effort(turns=3, runs=3, microseconds=3000, spare_seconds=2)
QUICK = Effort(turns=1, runs=3, microseconds=800, spare_seconds=6, doubtful=sweep.doubtful)


@dataclass(frozen=True)
class Part:
    """Rows that are measured together, one provider at a time."""
    table: str
    rows: Callable[[Field], list[Row]]
    effort: Effort
    most_rounds: int = sys.maxsize


PARTS = [
    Part('main', main_rows, CAREFUL),
    Part('more', other_rows, CAREFUL),
    # 64 ranks take seconds to start.
    Part('more', idle_rows, Effort(turns=20, runs=5, microseconds=1000, spare_seconds=2), 1),
    Part('untuned', untuned.untuned_rows, BRISK),
    Part('keeping', untuned.keeping_rows, BRISK),
    Part('classic', untuned.classic_rows, BRISK),
    Part('connected', connected_rows, CAREFUL),
    Part('sweep', sweep.sweep_rows, QUICK),
    Part('examples', real_work_rows,
         Effort(turns=2, runs=1, microseconds=0, spare_seconds=0, start=Jobs)),
]
# Tables that have their own way of measuring.
REPORTS: dict[str, Callable[[Path, int], str]] = {
    'alltoall': memory.report, 'collectives': collectives.report, 'rails': rails.report,
    'failover': failover.report, 'losses': losses.report, 'scale': scale.report}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='tools/dev bench', description=__doc__)
    names = ', '.join([*dict.fromkeys(part.table for part in PARTS), *REPORTS])
    parser.add_argument('--only', action='append', metavar='WORDS',
                        help='the rows that have all these words, such as "main tcp latency"; '
                             f'repeat it for more. The tables are: {names}')
    parser.add_argument('--sizes', type=int, nargs=2, metavar=('LEAST', 'MOST'),
                        default=ALL_SIZES, help='the bytes in a message of the sweep')
    parser.add_argument('--rounds', type=int, default=3,
                        help='how often each program is started afresh (3)')
    parser.add_argument('--line', type=float, metavar='NS',
                        help='show the placement in which a cache line takes about this long, '
                             'rather than the commonest')
    parser.add_argument('--from', dest='saved', type=Path, nargs='+', metavar='FILE',
                        help='measure nothing, and use saved samples; a later file overrides')
    parser.add_argument('--write', type=Path, nargs='?', const=CHECKOUT, metavar='CHECKOUT',
                        help='put the tables in docs/reference/performance.md, the plots beside '
                             'it, and the headline figures in README.md')
    parser.add_argument('--commands', action='store_true', help='print the commands, and run none')
    parser.add_argument('--build', type=Path, default='build/release', help='the build folder')
    parser.add_argument('--newest-ucx', type=Path, metavar='FOLDER',
                        help='where a newer libucp.so.0 is; tools/dev gets one with micromamba')
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error('--rounds must be at least 1')
    if options.newest_ucx and not (options.newest_ucx / 'libucp.so.0').exists():
        parser.error(f'there is no libucp.so.0 in {options.newest_ucx}')
    options.line = options.line and options.line / 1e9
    return options


def is_chosen(name: str, options: argparse.Namespace) -> bool:
    words = set(re.findall(r'[\w=]+(?:,\d+)?', name))
    return any(words.issuperset(choice.split()) for choice in options.only or [''])


def chosen_rows(options: argparse.Namespace) -> list[tuple[Part, list[Row]]]:
    least, most = options.sizes
    groups = [(part, [row for row
                      in part.rows(Field(options.build, provider, options.newest_ucx, part.table))
                      if is_chosen(f'{part.table} {row.name}', options)
                      and (part.table != 'sweep' or least <= row.ours.case.size <= most)])
              for part in PARTS for provider in PROVIDERS]
    return [(part, rows) for part, rows in groups if rows]


def tables_cut_short(groups: list[tuple[Part, list[Row]]],
                     options: argparse.Namespace) -> list[str]:
    """The tables of which the options choose some rows, but not all."""
    everything = argparse.Namespace(**vars(options) | {'only': None, 'sizes': ALL_SIZES})
    chosen, whole = (Counter(part.table for part, rows in each for _ in rows)
                     for each in (groups, chosen_rows(everything)))
    return [table for table, count in chosen.items() if count < whole[table]]


def print_commands(rows: list[Row]) -> None:
    for row in rows:
        print(f'# {row.name}')
        for entry in row.entries():
            if entry.contender.command:
                print(f'echo {entry.case} | {shlex.join(entry.contender.command)}')


def measure_all(groups: list[tuple[Part, list[Row]]], reports: list[str],
                options: argparse.Namespace) -> Record:
    record = Record(hardware=hardware.describe(options.build))
    path = options.build / 'bench/samples' / time.strftime('%Y%m%d-%H%M%S.json')
    start = time.monotonic()

    def done(what: str) -> None:
        record.save(path)
        print(f'{time.monotonic() - start:4.0f} s: {what}', file=sys.stderr)

    print(f'Saving the samples in {path}', file=sys.stderr)
    for part, rows in groups:
        measure(rows, part.effort, min(options.rounds, part.most_rounds), record, options.line)
        done(f'{part.table}, {rows[0].ours.contender.provider}')
    for name in reports:
        try:
            record.reports[name] = REPORTS[name](options.build, options.rounds)
        except (Failure, OSError, subprocess.SubprocessError, AssertionError) as error:
            record.reports[name] = f'The measurement of {name} failed: {error}'
        done(name)
    return record


def load_all(paths: list[Path]) -> Record:
    record = Record()
    for path in paths:
        try:
            record.load(path)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            sys.exit(f'bench: cannot read samples from {path}: {error}')
    return record


def tables(rows_of: dict[str, list[Row]], reports: list[str], placed: Placed) -> dict[str, str]:
    record = placed.record
    found = {'hardware': ', '.join([record.hardware, *sorted(record.versions.values())]) + '.'}
    for name, rows in rows_of.items():
        found[name] = (sweep.report if name == 'sweep' else results.ratios)(rows, placed)
        if name == 'main':
            found['everyone'] = results.everyone(rows, placed)
    return found | {name: record.reports[name] for name in reports if name in record.reports}


def write(checkout: Path, found: dict[str, str], rows_of: dict[str, list[Row]],
          placed: Placed) -> None:
    # In place of its table, a report that failed has an error message.
    failed = [name for name in found if name in REPORTS and not found[name].startswith('|')]
    page.replace_tables(checkout / 'docs/reference/performance.md',
                        {name: text for name, text in found.items() if name not in failed})
    if 'main' in rows_of:
        page.replace_tables(checkout / 'README.md',
                            {'headline': results.headline(rows_of['main'], placed)})
    if 'sweep' in rows_of:
        plots.draw(rows_of['sweep'], placed, checkout / 'docs/reference')
    if failed:
        sys.exit(f'bench: these were not measured, and keep their old tables: {", ".join(failed)}')


def main() -> None:
    options = parse_options()
    groups = chosen_rows(options)
    reports = [name for name in REPORTS if is_chosen(name, options)]
    if not (groups or reports):
        sys.exit('bench: that leaves nothing to measure; --commands shows the rows')
    if options.write and (cut := tables_cut_short(groups, options)):
        sys.exit(f'bench: --write replaces whole tables, and that leaves out rows of {cut[0]}')
    if options.commands:
        print_commands([row for _, rows in groups for row in rows])
        return

    record = load_all(options.saved) if options.saved else measure_all(groups, reports, options)
    placed = Placed(record, options.line)
    rows_of: dict[str, list[Row]] = {}
    for part, rows in groups:
        if any(row.ours.key in record.samples or row.ours.key in record.failures for row in rows):
            rows_of.setdefault(part.table, []).extend(rows)
    found = tables(rows_of, reports, placed)
    for name, text in found.items():
        print(f'## {name}\n\n{text}\n')
    if options.write:
        try:
            write(options.write, found, rows_of, placed)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            sys.exit(f'bench: cannot write the page and its plots: {error}')


if __name__ == '__main__':
    main()
