"""Takes the counts that the simulator's test of scale prints."""

import re
import subprocess
from pathlib import Path

from results import markdown
from running import Failure

# What each of the test's figures for an unconnected peer weighs, and how it grows.
PARTS = {
    'core': ("The core's tables of peers, losses and actions", '8 for each further lane'),
    'directories': ('The address tables: shm, and eight NICs on IPv4, each with verbs and tcp',
                    '6 for each rail, and 4 more for each further lane; shm takes 16 a lane'),
    'bootstrap': ('Bootstrap: where each rank listens, and its state',
                  '2 for each further address of a host'),
}


def report(build: Path, rounds: int) -> str:
    """Every run gives the same counts, so one serves for any rounds."""
    test = subprocess.run([build / 'tests/bin/test_sim_scale'], capture_output=True, text=True)
    if test.returncode != 0:
        raise Failure(test.stderr)
    stages = [line.split('|')[1:-1] for line in test.stdout.splitlines() if line.startswith('|')]
    parts = [[PARTS[name][0], size, PARTS[name][1]]
             for name, size in re.findall(rf'({"|".join(PARTS)}) (\d+)', test.stdout)]
    return (markdown(stages) + '\n\n'
            + markdown([['What an unconnected peer costs', 'Bytes', 'Grows by'], *parts]))
