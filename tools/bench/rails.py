"""Measures several tcp rails against one, beside UCX, on two lab hosts with shaped links.

It needs root, because every job runs in the lab, where no packet can leave the machine.
"""

import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from contenders import OURS, UCX
from results import markdown
from rows import MIB
from running import Failure

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.lab import Host, Lab, wait_until  # noqa: E402

# In Mbit/s. Two cores fill four of the fast ones with room to spare.
SPEEDS = {'eth0': 1000, 'eth1': 1000, 'eth2': 1000, 'eth3': 1000, 'eth4': 250, 'eth5': 2000}
Devices = tuple[str, ...]
ONE, TWO, FOUR, SLOW, UNEQUAL, FAST = (tuple(names.split()) for names in (
    'eth0', 'eth0 eth1', 'eth0 eth1 eth2 eth3', 'eth4', 'eth0 eth4', 'eth5'))
RXM = 'ofi:tcp;ofi_rxm'
STREAM_SIZES = [MIB, 16 * MIB]
STREAM_SECONDS = 1
ROUND_TRIPS = 10_000
LATENCIES_A_ROUND = 3
# UCX pairs interfaces in the order in which sysfs lists them, which differs between namespaces.
# Unless the hosts agree on it, UCX crosses its rails, and uses only some of them.
LIST_IN_ONE_ORDER = """set -e
mount -t tmpfs tmpfs /sys/class/net
ln -s /sys/devices/virtual/net/* /sys/class/net
"""


@dataclass(frozen=True)
class Work:
    test: str  # As ppperf names it.
    size: int
    count: int
    devices: Devices

    def options(self) -> list[str]:
        return ['-s', str(self.size), '-n', str(self.count), '-w', str(max(1, self.count // 8)),
                '-f', '-v']


class Bench:
    """Two hosts, joined by a network for each of SPEEDS. Each rank has a core of its own."""

    def __init__(self, lab: Lab, build: Path) -> None:
        self.build = build
        self.hosts = [lab.add_host(f'node{n}') for n in (1, 2)]
        self.ports = itertools.count(5000)
        for n, host in enumerate(self.hosts, 1):
            for index, (name, speed) in enumerate(SPEEDS.items()):
                host.add_interface(name, f'10.{index}.0.{n}/24', network=name)
                host.shape(name, speed)
            host.run(['sh', '-c', LIST_IN_ONE_ORDER])

    def start(self, rank: int, command: list[str], env: dict[str, str]) -> subprocess.Popen[str]:
        cores = sorted(os.sched_getaffinity(0))
        return self.hosts[rank].popen(
            ['timeout', '60', 'taskset', '-c', str(cores[rank % len(cores)]), *command], env=env,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def start_ours(self, command: list[str], devices: Devices,
                   provider: str = 'tcp') -> list[subprocess.Popen[str]]:
        env = {'PP_SIZE': '2', 'PP_ROOT': f'10.0.0.1:{next(self.ports)}', 'PP_SECRET': 'bench',
               'PP_PROVIDER': provider, 'PP_DEVICES': ','.join(devices)}
        return [self.start(rank, command, env | {'PP_RANK': str(rank)}) for rank in (0, 1)]

    def ours(self, work: Work, provider: str = 'tcp') -> float:
        command = [str(self.build / 'bin/ppperf'), '-t', work.test, *work.options()]
        return figure_of(work, self.start_ours(command, work.devices, provider))

    def call_behind_bulk(self) -> float:
        """The milliseconds of the longest call that shares a rail with a long put."""
        ranks = self.start_ours([str(self.build / 'bench/call_behind_bulk')], FAST)
        return float(output_of('call_behind_bulk', ranks)) * 1000

    def ucx(self, work: Work) -> float:
        rails = str(len(work.devices))
        env = {'UCX_TLS': 'tcp', 'UCX_NET_DEVICES': ','.join(work.devices),
               'UCX_MAX_RNDV_RAILS': rails}
        port = str(next(self.ports))
        server = self.start(1, ['ucx_perftest', '-p', port], env)
        wait_until(lambda: is_listening(self.hosts[1], port), 'ucx_perftest to listen')
        client = ['ucx_perftest', '10.0.0.2', '-p', port, '-t', f'ucp_{work.test}', *work.options()]
        return figure_of(work, [self.start(0, client, env), server])


def is_listening(host: Host, port: str) -> bool:
    return bool(host.run(['ss', '-Htln', 'sport', '=', port]).stdout)


def output_of(work: object, ranks: list[subprocess.Popen[str]]) -> str:
    """What the first rank printed, once all have succeeded."""
    outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode != 0 for rank in ranks):
        raise Failure(f'{work} failed: ' + ''.join(outputs))
    return outputs[0]


def figure_of(work: Work, ranks: list[subprocess.Popen[str]]) -> float:
    """Mbit/s of a stream, or the median microseconds one way. Both programs print the same CSV."""
    lines = output_of(work, ranks).splitlines()
    cells = [line for line in lines if line.strip()[:1].isdigit()][-1].split(',')
    return float(cells[1]) if work.test == 'am_lat' else float(cells[5]) * MIB * 8 / 1e6


def stream(size: int, devices: Devices) -> Work:
    total = sum(SPEEDS[name] for name in devices) * 1_000_000 // 8 * STREAM_SECONDS
    return Work('am_bw', size, max(2, total // size), devices)


def cells(figure: float, ratio: float, unit: str) -> list[str]:
    return [f'{figure:.2f} {unit}' if figure < 100 else f'{figure:,.0f} {unit}', f'{ratio:.2f}']


def rxm_row(bench: Bench) -> list[str]:
    one = max(bench.ours(stream(MIB, ONE), RXM) for _ in range(2))
    two = bench.ours(stream(MIB, TWO), RXM)
    return [f'1 MiB stream on `{RXM}`', '2 of 1 Gbit/s, to one', *cells(two, two / one, 'Mbit/s'),
            '', '']


def measure(bench: Bench, runs: int) -> str:
    contenders: dict[str, Callable[[Work], float]] = {OURS: bench.ours, UCX: bench.ucx}
    lines = [['Work', 'Rails', OURS, 'Ratio', UCX, 'Ratio']]
    # A lone rail gives the same at any size. A stall can only lower it, which would flatter every
    # ratio, so the better of two runs counts.
    alone = {(name, devices): max(run(stream(MIB, devices)) for _ in range(2))
             for name, run in contenders.items() for devices in (ONE, SLOW)}
    for devices, label in (ONE, '1 Gbit/s'), (SLOW, '250 Mbit/s'):
        lines.append(['1 MiB stream', label, f'{alone[OURS, devices]:,.0f} Mbit/s', '',
                      f'{alone[UCX, devices]:,.0f} Mbit/s', ''])
    for size in STREAM_SIZES:
        for label, devices, bases in (
                ('2 of 1 Gbit/s, to one', TWO, [ONE]),
                ('4 of 1 Gbit/s, to one', FOUR, [ONE]),
                ('1 Gbit/s and 250 Mbit/s, to their sum', UNEQUAL, [ONE, SLOW])):
            rates = {name: run(stream(size, devices)) for name, run in contenders.items()}
            ratios = {name: rates[name] / sum(alone[name, base] for base in bases)
                      for name in rates}
            lines.append([f'{size // MIB} MiB stream', label,
                          *cells(rates[OURS], ratios[OURS], 'Mbit/s'),
                          *cells(rates[UCX], ratios[UCX], 'Mbit/s')])
    lines.append(rxm_row(bench))

    # The processors move, and latency follows. So each ratio is of two runs in a row.
    latencies = {}
    for name, run in contenders.items():
        pairs = [[run(Work('am_lat', 8, ROUND_TRIPS, devices)) for devices in (ONE, FOUR)]
                 for _ in range(runs)]
        latencies[name] = (median(four for _, four in pairs),
                           median(four / one for one, four in pairs))
    lines.append(['8 B latency', '4, to one', *cells(*latencies[OURS], 'µs'),
                  *cells(*latencies[UCX], 'µs')])
    longest = median(bench.call_behind_bulk() for _ in range(3))
    lines.append(['Longest call during a 256 MiB put', '2 Gbit/s', f'{longest:.1f} ms', '',
                  '', ''])
    return markdown(lines)


def report(build: Path, rounds: int) -> str:
    if os.geteuid() != 0:
        return 'Rails were not measured: the lab needs root, to make namespaces.'
    with Lab() as lab:
        return measure(Bench(lab, build.resolve()), LATENCIES_A_ROUND * rounds)
