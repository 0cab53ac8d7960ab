"""Runs parcelport and its peers in turn on the same work, and prints medians and ratios."""

import argparse
import csv
import io
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import failover
import losses
import rails
from results import OURS, Measurement, Row, Sample, Target, table, wanting

MPI, FABRIC, MACHINE, FEW_RANKS = 'Open MPI', 'bare libfabric', 'bare machine', '2 ranks'
UCX, PARCELS, SINGLE = 'UCX', 'am_lat', 'threads=single'
KIB, MIB = 1 << 10, 1 << 20
MOST_TRIES = 5  # For each run that is wanted, while the processors keep moving.
# The other kinds of work have ppperf's names.
PPPERF_TESTS = {'latency': 'am_lat', 'stream': 'am_bw', 'signal': 'signal_lat', 'call': 'call_lat'}
Command = list[str]


@dataclass(frozen=True)
class Work:
    kind: str
    size: int
    window: int = 0

    def arguments(self, count: int) -> Command:
        return [self.kind, str(self.size), str(count), str(self.window)]


@dataclass(frozen=True)
class Programs:
    """Makes the command line of each contender, on one provider."""
    build: Path
    provider: str

    def pprun(self, ranks: int, *arguments: str) -> Command:
        return [str(self.build / 'bin/pprun'), '-n', str(ranks), '--provider', self.provider,
                *arguments]

    def ppperf(self, work: Work, count: int, *pprun_options: str) -> Command:
        return self.pprun(2, '--bind', 'core', *pprun_options, str(self.build / 'bin/ppperf'),
                          '-t', PPPERF_TESTS.get(work.kind, work.kind), '-f', '-v',
                          '-s', str(work.size), '-n', str(count), '-w', str(count // 10),
                          '-W', str(work.window))

    def baseline(self, name: str, work: Work, count: int) -> Command:
        return [str(self.build / 'bench' / name), *work.arguments(count)]

    def mpi(self, work: Work, count: int) -> Command:
        transport = 'vader' if self.provider == 'shm' else 'tcp'
        return [shutil.which('mpirun.openmpi') or 'mpirun', '-n', '2', '--bind-to', 'core',
                *(['--allow-run-as-root'] if os.geteuid() == 0 else []),
                '--mca', 'pml', 'ob1', '--mca', 'btl', f'self,{transport}',
                '--mca', 'btl_tcp_if_include', 'lo', '--mca', 'oob_tcp_if_include', 'lo',
                *self.baseline('open_mpi', work, count)]

    def empty_progress(self, ranks: int, count: int) -> Command:
        return self.pprun(ranks, '--bind', 'none',
                          *self.baseline('empty_progress', Work('progress', 0), count))


def parcel_rows(build: Path) -> list[Row]:
    small, medium = Work('latency', 8), Work('latency', 64 * KIB)
    windows, stream, large = Work('stream', 8, 64), Work('stream', 8), Work('stream', MIB)
    uncoalesced = ('-x', 'PP_COALESCE=off')
    shm, tcp = Programs(build, 'shm'), Programs(build, 'tcp')
    return [
        Row('shm, 8 B latency', 'µs', {
            OURS: shm.ppperf(small, 1_000_000),
            MPI: shm.mpi(small, 500_000),
            MACHINE: shm.baseline('bare_machine', Work('cache_line', 8), 1_000_000),
        }, Target(MPI, 1)),
        Row('shm, 64 KiB latency', 'µs', {
            OURS: shm.ppperf(medium, 20_000),
            MPI: shm.mpi(medium, 10_000),
        }, Target(MPI, 1)),
        Row('shm, 8 B rate, windows of 64', 'M/s', {
            OURS: shm.ppperf(windows, 20_000_000),
            MPI: shm.mpi(windows, 2_000_000),
        }, Target(MPI, 1)),
        Row('shm, 8 B rate, streamed', 'M/s', {
            OURS: shm.ppperf(stream, 40_000_000),
            MPI: shm.mpi(stream, 2_000_000),
        }, Target(MPI, 1)),
        Row('shm, 8 B rate, coalesce=off', 'M/s', {
            OURS: shm.ppperf(stream, 5_000_000, *uncoalesced),
            MPI: shm.mpi(stream, 2_000_000),
        }),
        Row('shm, 1 MiB stream', 'MiB/s', {
            OURS: shm.ppperf(large, 3000),
            MPI: shm.mpi(large, 2000),
            MACHINE: shm.baseline('bare_machine', Work('cross_memory', MIB), 2000),
        }, Target(MPI, 1)),
        Row('shm, empty pp_progress, 64 ranks', 'ns', {
            OURS: shm.empty_progress(64, 10_000_000),
            FEW_RANKS: shm.empty_progress(2, 10_000_000),
        }, Target(FEW_RANKS, 1.1)),
        Row('tcp, 8 B latency', 'µs', {
            OURS: tcp.ppperf(small, 20_000),
            MPI: tcp.mpi(small, 20_000),
            FABRIC: tcp.baseline('bare_libfabric', small, 20_000),
            MACHINE: tcp.baseline('bare_machine', small, 20_000),
        }, Target(FABRIC, 1.15)),
        Row('tcp, 64 KiB latency', 'µs', {
            OURS: tcp.ppperf(medium, 4000),
            MPI: tcp.mpi(medium, 3000),
            MACHINE: tcp.baseline('bare_machine', medium, 4000),
        }),
        Row('tcp, 8 B rate, windows of 64', 'M/s', {
            OURS: tcp.ppperf(windows, 1_000_000),
            MPI: tcp.mpi(windows, 50_000),
        }),
        Row('tcp, 8 B rate, streamed', 'M/s', {
            OURS: tcp.ppperf(stream, 20_000_000),
            MPI: tcp.mpi(stream, 50_000),
        }, Target(MPI, 50)),
        Row('tcp, 8 B rate, coalesce=off', 'M/s', {
            OURS: tcp.ppperf(stream, 50_000, *uncoalesced),
            MPI: tcp.mpi(stream, 50_000),
        }),
        Row('tcp, 1 MiB stream', 'MiB/s', {
            OURS: tcp.ppperf(large, 1500),
            MPI: tcp.mpi(large, 1500),
            FABRIC: tcp.baseline('bare_libfabric', large, 1500),
            MACHINE: tcp.baseline('bare_machine', large, 1500),
        }, Target(FABRIC, 0.9)),
        Row('tcp, empty pp_progress, 64 ranks', 'ns', {
            OURS: tcp.empty_progress(64, 500_000),
            FEW_RANKS: tcp.empty_progress(2, 500_000),
        }, Target(FEW_RANKS, 1.1)),
    ]


def rows_against_parcels(ours: Programs, trips: int, parcels: int) -> list[Row]:
    """What signals, calls and locks cost, beside plain parcels."""
    signal, stream = Work('signal', 8), Work('stream', 8)
    plain = ours.ppperf(Work('latency', 8), trips)
    return [
        Row(f'{ours.provider}, 8 B signal_lat', 'µs', {
            OURS: ours.ppperf(signal, trips),
            PARCELS: plain,
        }, Target(PARCELS, 1.1)),
        Row(f'{ours.provider}, 8 B signal_lat, pp_alloc', 'µs', {
            OURS: [*ours.ppperf(signal, trips), '-m', 'alloc'],
            PARCELS: plain,
        }, Target(PARCELS, 1.1)),
        Row(f'{ours.provider}, 8 B call_lat', 'µs', {
            OURS: ours.ppperf(Work('call', 8), trips),
            PARCELS: plain,
        }, Target(PARCELS, 1.15)),
        Row(f'{ours.provider}, 8 B rate, threads=multi', 'M/s', {
            OURS: [*ours.ppperf(stream, parcels), '-M', 'multi'],
            SINGLE: [*ours.ppperf(stream, parcels), '-M', 'single'],
        }, Target(SINGLE, 0.7)),
    ]


def collective_rows(ours: Programs, small: int, large: int) -> list[Row]:
    return [
        Row(f'{ours.provider}, collective: {name}', 'µs', {
            OURS: ours.ppperf(work, count),
            MPI: ours.mpi(work, count),
        }) for name, work, count in (('barrier', Work('barrier', 0), small),
                                     ('8 B allreduce', Work('allreduce', 8), small),
                                     ('16 MiB allreduce', Work('allreduce', 16 * MIB), large),
                                     ('16 MiB broadcast', Work('broadcast', 16 * MIB), 2 * large))]


def plan(build: Path) -> list[Row]:
    """Each count makes its run last a few tenths of a second."""
    shm, tcp = Programs(build, 'shm'), Programs(build, 'tcp')
    signal = Work('signal', 8)
    return [
        *parcel_rows(build),
        *rows_against_parcels(shm, trips=1_000_000, parcels=40_000_000),
        *rows_against_parcels(tcp, trips=20_000, parcels=20_000_000),
        Row('tcp, 8 B signal_lat, beside UCX', 'µs', {
            OURS: tcp.ppperf(signal, 20_000),
            UCX: tcp.baseline('ucx', signal, 10_000),
        }, Target(UCX, 0.6)),
        *collective_rows(shm, small=1_000_000, large=100),
        *collective_rows(tcp, small=20_000, large=30),
    ]


def seconds_each(command: Command) -> float:
    """Runs ppperf, which prints CSV, or another program, which prints the seconds alone."""
    # Debian's libfabric would otherwise leave a file behind after a crash.
    environment = os.environ | {'IPATH_NO_BACKTRACE': '1'}
    try:
        output = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                env=environment, text=True, timeout=120, check=True).stdout
        if output.startswith('iterations,'):
            return 1 / float(next(csv.DictReader(io.StringIO(output)))['overall_mr'])
        return float(output)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        sys.exit(f'bench: {shlex.join(command)}: {error}')


def measure(rows: list[Row], rounds: int, build: Path) -> list[Measurement]:
    probe = Programs(build, 'shm').baseline('bare_machine', Work('cache_line', 8), 50_000)
    measurements: list[Measurement] = []
    before = seconds_each(probe)
    for number in range(1, MOST_TRIES * rounds + 1):
        rows = [row for row in rows if wanting(row, measurements, rounds)]
        if not rows:
            break
        print(f'Round {number}: {len(rows)} rows', file=sys.stderr)
        for row in rows:
            # No contender always follows the same other one.
            for contender in wanting(row, measurements, rounds)[::1 if number % 2 else -1]:
                seconds = seconds_each(row.commands[contender])
                after = seconds_each(probe)
                measurements.append(Measurement(row, contender, Sample(seconds, before, after)))
                before = after
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(prog='tools/dev bench', description=__doc__)
    parser.add_argument('--build', type=Path, default='build/release', help='the build folder')
    parser.add_argument('--rounds', type=int, default=3,
                        help='runs of each contender that must have seen one placement (3)')
    parser.add_argument('--only', action='append', metavar='WORDS',
                        help='measure the rows that have all these words, such as "tcp latency"; '
                             'repeat it for more. "rails", "failover" and "losses" are tables of '
                             'their own')
    parser.add_argument('--commands', action='store_true', help='print the commands, and run none')
    options = parser.parse_args()
    choices = [words.split() for words in options.only or ['']]
    rows = [row for row in plan(options.build)
            if any(all(word in row.name for word in words) for words in choices)]
    tables = {'rails': rails.report, 'failover': failover.report, 'losses': losses.report}
    reports = [report for name, report in tables.items()
               if any(words in ([], [name]) for words in choices)]
    if not (rows or reports) or options.rounds < 1:
        parser.error('that leaves nothing to measure')

    if options.commands:
        for row in rows:
            print(f'# {row.name}', *map(shlex.join, row.commands.values()), sep='\n')
        return
    if rows:
        print(table(measure(rows, options.rounds, options.build)), end='\n\n', flush=True)
    for report in reports:
        print(report(options.build, options.rounds), end='\n\n', flush=True)


if __name__ == '__main__':
    main()
