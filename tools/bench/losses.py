"""Measures how long it takes until every survivor's handler has heard of a rank's death."""

import subprocess
from pathlib import Path
from statistics import median

from contenders import OURS
from results import markdown, number
from running import Failure

RANKS = 64


def milliseconds_to_hear(build: Path) -> float:
    job = subprocess.run([build / 'bin/pprun', '--keep-going', '--timeout', '60', '-n', str(RANKS),
                          build / 'bench/loss_notice'], capture_output=True, text=True)
    events = [line.split() for line in job.stdout.splitlines()]
    died, heard = ([float(time) for event, time in events if event == kind]
                   for kind in ('died', 'heard'))
    if len(died) != 1 or len(heard) != RANKS - 1:
        raise Failure(f'{len(heard)} of {RANKS - 1} survivors heard: {job.stderr}')
    return (max(heard) - died[0]) * 1e3


def report(build: Path, rounds: int) -> str:
    times = [milliseconds_to_hear(build) for _ in range(rounds)]
    return markdown([['Work', 'Unit', OURS, 'Slowest'],
                     [f'All of {RANKS} ranks hear of a death', 'ms', number(median(times)),
                      number(max(times))]])
