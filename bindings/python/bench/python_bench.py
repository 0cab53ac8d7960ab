"""Measures the Python package beside mpi4py and pyzmq, and its backend for torch beside Gloo."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[2]
sys.path[:0] = [str(SOURCE), str(SOURCE / 'tools/bench')]
from page import replace_tables  # noqa: E402
from tests.lab import Lab  # noqa: E402

SIZES = [4 << 2 * step for step in range(14)]
LAUNCHES = 5


def table(headings: list[str], *rows: list[str]) -> str:
    return '\n'.join(f'| {" | ".join(row)} |' for row in (headings, ['---'] * len(headings), *rows))


def figure(value: float) -> str:
    return f'{value:,.0f}' if value >= 100 else f'{value:#.3g}'


def size_text(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, 2)
    return f'{size >> 10 * power} {("B", "KiB", "MiB")[power]}'


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.pprun = str(options.build.resolve() / 'bin/pprun')
        self.variables = {
            'PYTHONPATH': str(options.build.resolve() / 'python'), 'OMP_NUM_THREADS': '1',
            'GLOO_SOCKET_IFNAME': 'lo', 'OMPI_ALLOW_RUN_AS_ROOT': '1',
            'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1', 'OMPI_MCA_btl': 'self,vader',
            'OMPI_MCA_oob_tcp_if_include': 'lo'}

    def seconds(self, usual: float) -> str:
        return str(usual / 100 if self.options.quick else usual)

    def result_of(self, *command: object, **variables: str) -> Any:
        output = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, text=True, check=True, timeout=600,
                                env=os.environ | self.variables | variables).stdout
        return json.loads(output.splitlines()[-1])

    def messages(self) -> str:
        launchers = {'parcelport': [self.pprun], 'mpi4py': ['mpirun.openmpi'],
                     'pyzmq': [self.pprun, '--bind', 'none']}
        with tempfile.TemporaryDirectory() as folder:
            launches = [{name: self.result_of(*launcher, '-n', 2, sys.executable,
                                              HERE / 'message_rank.py', name, self.seconds(0.5),
                                              ZMQ_ADDRESS=f'ipc://{folder}/socket')
                         for name, launcher in launchers.items()}
                        for _ in range(1 if self.options.quick else LAUNCHES)]

        def row(title: str, work: str, convert: Callable[[float], float]) -> list[str]:
            times = [[launch[name][work] for launch in launches if work in launch[name]]
                     for name in launchers]
            return [title, *(figure(convert(statistics.median(each))) if each else ''
                             for each in times)]

        return table(['Work', *launchers],
                     row('8 B messages, millions a second', 'rate', lambda time: 1e-6 / time),
                     row('8 B round trip, µs', 'round trip', lambda time: 1e6 * time),
                     row('16 MiB array into a given buffer, µs', 'array', lambda time: 1e6 * time),
                     row('16 MiB array into new memory, µs', 'array, fresh',
                         lambda time: 1e6 * time))

    def interrupts(self) -> str:
        delays = self.result_of(self.pprun, '-n', 2, sys.executable, HERE / 'interrupt_rank.py')
        return table(['Call', *(f'`{name}`' for name in delays)],
                     ['Longest delay, ms', *(figure(1e3 * delay) for delay in delays.values())])

    def torch_command(self, *arguments: object) -> list[str]:
        return [self.options.torch_python, str(HERE / 'torch_rank.py'), *map(str, arguments)]

    def on_one_host(self, ranks: int, *arguments: object) -> Any:
        # torchrun binds no rank, and Gloo's threads need more than one core.
        return self.result_of(self.pprun, '-n', ranks, '--bind', 'none',
                              *self.torch_command(*arguments))

    def on_lab_hosts(self, *arguments: object) -> Any:
        with Lab() as lab:
            ranks = [host.popen(self.torch_command(*arguments), stdout=subprocess.PIPE, text=True,
                                env=self.variables | {
                                    'RANK': str(rank), 'WORLD_SIZE': '2', 'MASTER_ADDR': 'node1',
                                    'MASTER_PORT': '29500', 'GLOO_SOCKET_IFNAME': 'eth0',
                                    'PP_PROVIDER': 'tcp'})
                     for rank, host in enumerate(lab.add_cluster(2))]
            outputs = [rank.communicate(timeout=600)[0] for rank in ranks]
        return json.loads(outputs[0].splitlines()[-1])

    def allreduce_table(self, columns: dict[str, Any]) -> str:
        return table(['Size', *columns], *(
            [size_text(size), *(ratio_cell(column[str(size)], 1e6) for column in columns.values())]
            for size in self.sizes()))

    def sizes(self) -> list[int]:
        return SIZES[:9:4] if self.options.quick else SIZES

    def allreduce(self) -> str:
        return self.allreduce_table({
            f'{ranks} ranks': self.on_one_host(ranks, 'allreduce', self.seconds(0.3), *self.sizes())
            for ranks in (2, 4)})

    def allreduce_tcp(self) -> str:
        return self.allreduce_table(
            {'2 hosts': self.on_lab_hosts('allreduce', self.seconds(0.3), *self.sizes())})

    def ddp(self) -> str:
        counts = (2,) if self.options.quick else (2, 4)
        return table(['Work', *(f'{ranks} ranks' for ranks in counts)], ['A step', *(
            ratio_cell(self.on_one_host(ranks, 'ddp', self.seconds(3))['step'], 1e3)
            for ranks in counts)])


def ratio_cell(times: dict[str, float], scale: float) -> str:
    ours, gloos = times['parcelport'], times['gloo']
    return f'**{ours / gloos:.2f}**, {figure(scale * ours)} of {figure(scale * gloos)}'


PAGES = {'messages': 'python.md', 'interrupts': 'python.md', 'allreduce': 'pytorch.md',
         'allreduce_tcp': 'pytorch.md', 'ddp': 'pytorch.md'}


def main() -> None:
    parser = argparse.ArgumentParser(prog='tools/dev bench-python', description=__doc__)
    parser.add_argument('tables', nargs='*', metavar='TABLE',
                        help=f'{", ".join(PAGES)}; by default all. allreduce_tcp needs root')
    parser.add_argument('--update', action='store_true', help="replace the manual's tables")
    parser.add_argument('--quick', action='store_true', help='only show that the benchmark runs')
    parser.add_argument('--build', type=Path, default=SOURCE / 'build/release')
    parser.add_argument('--torch-python', default=sys.executable, help='a Python that has torch')
    options = parser.parse_args()
    if unknown := set(options.tables) - set(PAGES):
        parser.error(f'there is no table {unknown.pop()}')
    for name in options.tables or PAGES:
        text = getattr(Bench(options), name)()
        print(f'{name}\n\n{text}\n', flush=True)
        if options.update:
            replace_tables(SOURCE / 'docs/guides' / PAGES[name], {name: text})


if __name__ == '__main__':
    main()
