"""Measures how long mixed traffic stalls when a tcp rail fails, on two lab hosts. It needs root."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

from results import markdown
from running import Failure

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.failover.faults import FAULTS  # noqa: E402
from tests.lab import Host, Lab  # noqa: E402

OUTAGE_SECONDS = 5
PORTS = itertools.count(5000)


def longest_round(build: Path, hosts: list[Host], devices: str, steps: list[str]) -> int:
    """In milliseconds."""
    env = {'PP_SIZE': '2', 'PP_ROOT': f'10.0.0.1:{next(PORTS)}', 'PP_SECRET': 'bench',
           'PP_PROVIDER': 'tcp', 'PP_DEVICES': devices}
    ranks = [host.popen(['timeout', '60', str(build / 'tests/bin/outage'), '1024', *steps],
                        env=env | {'PP_RANK': str(rank)}, stdout=subprocess.PIPE,
                        stderr=subprocess.STDOUT, text=True) for rank, host in enumerate(hosts)]
    outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode != 0 for rank in ranks):
        raise Failure('a job failed: ' + ''.join(outputs))
    return int(outputs[0].split()[-1])


def measure(build: Path, hosts: list[Host], rounds: int) -> str:
    lines = [['Fault', 'Rails', 'Longest stall']]
    for name, fault in FAULTS.items():
        stall = longest_round(build, hosts, 'eth0,eth1', (fault.steps(0) + fault.steps(1)) * rounds)
        lines.append([f'A rail {name}', '2', f'{stall} ms'])
    begin, end = (command.format(0) for command in FAULTS['drops both ways'])
    stall = longest_round(build, hosts, 'eth0',
                          ['rounds=3', f'0:{begin}; sleep {OUTAGE_SECONDS}; {end}'])
    lines.append([f'The rail drops both ways for {OUTAGE_SECONDS} s', '1',
                  f'{stall - 1000 * OUTAGE_SECONDS} ms more'])
    return markdown(lines)


def report(build: Path, rounds: int) -> str:
    if os.geteuid() != 0:
        return 'Failover was not measured: the lab needs root, to make namespaces.'
    with Lab() as lab:
        hosts = [lab.add_host(f'node{n}') for n in (1, 2)]
        for (n, host), rail in itertools.product(enumerate(hosts, 1), range(2)):
            host.add_interface(f'eth{rail}', f'10.{rail}.0.{n}/24', network=f'n{rail}')
        return measure(build.resolve(), hosts, rounds)
