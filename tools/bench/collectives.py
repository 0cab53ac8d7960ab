"""Times each collective of a group beside Open MPI's and MPICH's, on 2 ranks and on 8."""

import itertools
import random
from pathlib import Path
from statistics import median

from contenders import OURS, PROVIDERS, Field
from results import markdown, number
from rows import KIB, MIB
from running import Failure, run_once
from sweep import size_text

KINDS = 'allreduce', 'reduce_scatter', 'reduce', 'broadcast', 'allgather', 'alltoall'
SIZES = 8, KIB, 16 * KIB, 64 * KIB, 256 * KIB, 4 * MIB, 64 * MIB
# Each has one size, and stands in the column of 8 bytes.
SINGLE_CASES = {'barrier': 'barrier:0', '64 allreduces together': f'many:{64 * 8}',
                '64 messages from each to one': 'fan_in:8'}
CASES = [*(f'{kind}:{size}' for kind in KINDS for size in SIZES), *SINGLE_CASES.values()]
RUN_MILLISECONDS = 4

# By a contender's name and then by case, the seconds in each round.
Times = dict[str, dict[str, list[float]]]


def measure(field: Field, cases: list[str], rounds: int) -> tuple[Times, dict[str, str]]:
    """Also returns why each contender that has no times failed."""
    arguments = ' '.join(('spin' if field.ranks == 2 else 'yield', str(RUN_MILLISECONDS), *cases))
    contenders = [field.ours(program=f'bench/ours_collectives {arguments}'),
                  *field.mpis(f'bench/{{}}_collectives {arguments}')]
    times: Times = {}
    failures = {contender.name: 'it is absent' for contender in contenders if not contender.command}
    for _ in range(rounds):
        for contender in random.sample(contenders, len(contenders)):
            if contender.name in failures:
                continue
            try:
                output, _ = run_once(contender.command, patience=300)
            except Failure as failure:
                failures[contender.name] = str(failure)
                continue
            for case, seconds in zip(cases, output.split()):
                times.setdefault(contender.name, {}).setdefault(case, []).append(float(seconds))
    return times, failures


def cell(times: Times, case: str) -> str:
    medians = {name: median(cases[case]) for name, cases in times.items()}
    ours = medians.pop(OURS, None)
    if not ours:
        return 'failed'
    ratio = f'**{ours / min(medians.values()):.2f}**, ' if medians else ''
    return ratio + number(ours * 1e6)


def report(build: Path, rounds: int) -> str:
    lines, notes = [['Collective', *map(size_text, SIZES)]], ''
    for provider, ranks in itertools.product(PROVIDERS, (2, 8)):
        field = Field(build, provider, ranks=ranks)
        times, failures = measure(field, CASES, rounds)
        job = f'{provider}, {ranks} ranks'
        lines += [[f'{job}, {kind}', *(cell(times, f'{kind}:{size}') for size in SIZES)]
                  for kind in KINDS]
        lines += [[f'{job}, {name}', cell(times, case), *([''] * (len(SIZES) - 1))]
                  for name, case in SINGLE_CASES.items()]
        notes += ''.join(f'\n\n{name} failed on {job}: {why}' for name, why in failures.items())
    return markdown(lines) + notes
