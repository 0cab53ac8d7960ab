"""Measures jobs from launch to exit: on one host beside Open MPI, and on 16 hosts over ssh.

It needs root, because every job runs in the lab, where no packet can leave the machine.
"""

import argparse
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from results import markdown

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.lab import Host, Lab  # noqa: E402

HOSTS = 16
SIZES = [25, 80, 250, 256]
# A rank's count of its sockets shows one moment; a hard limit bounds every moment.
FEW_FILES = ['prlimit', '--nofile=64']
# Each heading's kernel counter, and its unit.
COUNTERS = {'Connections': ('PassiveOpens', 1), 'KiB': ('OutOctets', 1024)}
Command = list[str]


@dataclass(frozen=True)
class Run:
    seconds: float
    traffic: list[int]  # By COUNTERS.
    output: str


def network_counter(lab: Lab, name: str) -> int:
    """The kernel's count, summed over the hosts."""
    total = 0
    for host in lab.hosts:
        rows = [line.split() for table in ('snmp', 'netstat')
                for line in Path(f'/proc/{host.pid}/net/{table}').read_text().splitlines()]
        total += sum(int(values[names.index(name)])
                     for names, values in zip(rows[::2], rows[1::2]) if name in names)
    return total


def measure(lab: Lab, login: Host, command: Command) -> Run:
    before = {name: network_counter(lab, name) for name, _ in COUNTERS.values()}
    start = time.monotonic()
    output = login.run(command, timeout=300).stdout
    return Run(time.monotonic() - start,
               [network_counter(lab, name) - count for name, count in before.items()], output)


def in_turn(lab: Lab, login: Host, commands: list[Command], runs: int) -> list[list[Run]]:
    """For each command, its runs. Taking turns spreads the machine's noise over all of them."""
    rounds = [[measure(lab, login, command) for command in commands] for _ in range(runs)]
    return [list(column) for column in zip(*rounds)]


def seconds(runs: list[Run]) -> float:
    return median(run.seconds for run in runs)


def one_host(build: Path, runs: int) -> str:
    pprun, ring = [str(build / 'bin/pprun'), '-n', '64'], str(build / 'bench/ring')
    mpirun = [shutil.which('mpirun.openmpi') or 'mpirun', '-n', '64', '--oversubscribe',
              '--allow-run-as-root']
    mpi_ring = str(build / 'bench/open_mpi_ring')
    contenders = [
        ('Defaults', [*pprun, ring], [*mpirun, mpi_ring]),
        ('Open MPI cut to shared memory', [*pprun, ring],
         [*mpirun, '--mca', 'pml', 'ob1', '--mca', 'btl', 'self,vader', mpi_ring]),
        ('Both on tcp', [*pprun, '--provider', 'tcp', ring],
         [*mpirun, '--mca', 'pml', 'ob1', '--mca', 'btl', 'self,tcp', mpi_ring]),
    ]
    lines = [['64 ranks on one host', 'parcelport, s', 'Open MPI, s', 'Ratio']]
    with Lab() as lab:
        host, = lab.add_cluster(1)
        for name, *commands in contenders:
            ours, theirs = map(seconds, in_turn(lab, host, commands, runs))
            lines.append([name, f'{ours:.2f}', f'{theirs:.2f}', f'{ours / theirs:.2f}'])
    return markdown(lines)


def many_hosts(build: Path, runs: int) -> str:
    ring = str(build / 'bench/ring')
    # So that headers add little to the bytes of frames.
    with Lab(mtu=65535) as lab:
        names = ','.join(host.name for host in lab.add_cluster(HOSTS, sshd=True))
        login = lab.add_host('login', '10.1.9.9/16')
        pprun = [str(build / 'bin/pprun'), '-H', names, '-n']
        lines = [[f'Ranks on {HOSTS} hosts', '`true`, s', 'ring, s', 'ms a rank',
                  *(f'{heading} a rank' for heading in COUNTERS), 'Most sockets']]
        for size in SIZES:
            bare, full = in_turn(lab, login, [[*pprun, str(size), *FEW_FILES, program]
                                              for program in ('true', ring)], runs)
            if any(len(run.output.split()) != size for run in full):
                sys.exit(f'not all of {size} ranks got their parcel')
            # Less the same launch of `true`, which leaves what the library adds.
            traffic = [median(a.traffic[i] - b.traffic[i] for a, b in zip(full, bare)) / unit
                       for i, (_, unit) in enumerate(COUNTERS.values())]
            lines.append([str(size), f'{seconds(bare):.2f}', f'{seconds(full):.2f}',
                          f'{(seconds(full) - seconds(bare)) / size * 1e3:.1f}',
                          *(f'{total / size:.1f}' for total in traffic),
                          str(max(int(count) for run in full for count in run.output.split()))])
    return markdown(lines)


def main() -> None:
    parts = {'one-host': one_host, 'many-hosts': many_hosts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--build', type=Path, default=Path('build/release'),
                        help='a build with the target `benchmarks` (default: %(default)s)')
    parser.add_argument('--runs', type=int, default=3, help='of each job; medians are shown')
    parser.add_argument('--only', choices=parts)
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            print(part(options.build.resolve(), options.runs), end='\n\n', flush=True)


if __name__ == '__main__':
    main()
