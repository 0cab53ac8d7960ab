"""Measures the adapter beside HPX's own parcelports, and prints the table of the manual.

Each round runs every parcelport in turn, with two localities of one worker each. The table has the
medians of the rounds, and the adapter's ratio to the better of HPX's own on the same transport.
"""

import argparse
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Optional

SIZES = {f'{size >> 10} KiB' if size < 1 << 20 else f'{size >> 20} MiB': size
         for size in (16 << 10 << 2 * step for step in range(7))}
TITLES = {
    'round_trip': 'Round trip of an action, µs',
    'posts': 'Small actions by `post`, thousands a second',
    'calls': 'Small actions by `async`, thousands a second',
    **{str(size): f'{name} arguments, MiB/s' for name, size in SIZES.items()},
    'wake': 'Round trip to an idle locality, µs',
    'stencil': '1D stencil, ms',
}
TIMES = {'round_trip', 'wake', 'stencil'}
PEERS = {'shm': ['MPI, shm'], 'tcp': ['MPI, tcp', "HPX's tcp"]}
STENCIL = ['--nx=100', '--np=2', '--nt=2000', '--results']


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return f'127.0.0.1:{probe.getsockname()[1]}'


def commands(column: str, program: list[str], options: argparse.Namespace) -> list[list[str]]:
    """The processes of one job. The first prints the results."""
    program = [*program, '--hpx:threads=1']
    if column in PEERS:
        return [[options.pprun, '-n', '2', '--provider', column,
                 'env', f'LD_PRELOAD={options.build}/libparcelport_hpx.so', *program]]
    if column == "HPX's tcp":
        agas = free_address()
        program += ['--hpx:localities=2', f'--hpx:agas={agas}']
        return [[*program, f'--hpx:hpx={agas}'],
                [*program, f'--hpx:hpx={free_address()}', '--hpx:worker']]
    transport = 'vader' if column == 'MPI, shm' else 'tcp'
    return [[options.mpirun, '--allow-run-as-root', '-n', '2', '--mca', 'pml', 'ob1',
             '--mca', 'btl', f'self,{transport}', '--mca', 'btl_tcp_if_include', 'lo', *program]]


def output_of(job: list[list[str]]) -> str:
    processes = [subprocess.Popen(['timeout', '120', *command], stdin=subprocess.DEVNULL,
                                  stdout=subprocess.PIPE, text=True) for command in job]
    outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit(f'compare.py: this failed: {" ".join(job[0])}')
    return outputs[0]


def measure(column: str, options: argparse.Namespace, answers: set[str]) -> dict[str, float]:
    figures = {}
    tests = [f'--test={test}' for test in options.tests if test != 'stencil']
    if tests:
        program = [f'{options.build}/bench/actions', f'--seconds={options.seconds}', *tests]
        for line in output_of(commands(column, program, options)).splitlines():
            test, figure = line.split()
            figures[test] = float(figure)
    if 'stencil' in options.tests:
        lines = output_of(commands(column, [str(options.stencil), *STENCIL], options)).splitlines()
        answer = ''.join(line for line in lines if line.startswith('U['))
        answers.add(answer)
        if not answer or len(answers) > 1:
            sys.exit(f'compare.py: the stencil gave another answer on {column}')
        figures['stencil'] = float(lines[-1].split(',')[2]) * 1e3
    return figures


def text_of(figure: Optional[float]) -> str:
    return '' if figure is None else f'{figure:,.{1 if figure < 100 else 0}f}'


def print_table(tests: list[str], medians: dict[tuple[str, str], float]) -> None:
    headings = [name for ours, peers in PEERS.items() for name in (ours, *peers, 'Ratio')]
    print('| Work |', ' | '.join(headings), '|')
    print('| --- ' * (1 + len(headings)) + '|')
    for test in tests:
        cells = []
        for ours, peers in PEERS.items():
            cells += [text_of(medians.get((column, test))) for column in (ours, *peers)]
            theirs = [medians[peer, test] for peer in peers if (peer, test) in medians]
            best = (min if test in TIMES else max)(theirs, default=None)
            cells.append(f'{medians[ours, test] / best:.2f}' if best else '')
        print(f'| {TITLES[test]} |', ' | '.join(cells), '|')


def has_mpi_parcelport(prefix: Path) -> bool:
    defines = (prefix / 'include/hpx/config/defines.hpp').read_text()
    return re.search(r'^#define HPX_HAVE_PARCELPORT_MPI$', defines, re.M) is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--build', type=Path, required=True, help="the adapter's build folder")
    parser.add_argument('--hpx', type=Path, required=True, help='where HPX is installed')
    parser.add_argument('--pprun', default='pprun')
    parser.add_argument('--mpirun', default='mpirun.openmpi', help="Open MPI's mpirun")
    parser.add_argument('--stencil', type=Path,
                        help="HPX's example 1d_stencil_8, unless it is installed with HPX")
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--seconds', type=float, default=0.3, help='of each test in each round')
    parser.add_argument('--tests', nargs='+', choices=TITLES, default=list(TITLES))
    options = parser.parse_args()
    options.build = options.build.resolve()
    options.stencil = options.stencil or options.hpx / 'bin/1d_stencil_8'

    columns = [column for ours, peers in PEERS.items() for column in (ours, *peers)]
    if not has_mpi_parcelport(options.hpx) or not shutil.which(options.mpirun):
        print(f'Left out: MPI, which needs its parcelport and {options.mpirun}', file=sys.stderr)
        columns = [column for column in columns if not column.startswith('MPI')]
    if 'stencil' in options.tests and not os.access(options.stencil, os.X_OK):
        print(f'Left out: the stencil, since there is no {options.stencil}', file=sys.stderr)
        options.tests.remove('stencil')

    samples = defaultdict(list)
    answers: set[str] = set()
    for _ in range(options.rounds):
        for column in columns:
            for test, figure in measure(column, options, answers).items():
                samples[column, test].append(figure)
    print_table(options.tests, {key: statistics.median(each) for key, each in samples.items()})


if __name__ == '__main__':
    main()
