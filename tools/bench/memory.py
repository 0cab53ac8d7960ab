"""Measures a rank's memory in an all-to-all, and how it and the time grow with the parcels."""

from pathlib import Path
from statistics import median

from contenders import PROVIDERS, Field
from results import markdown, number
from rows import KIB
from running import Failure, run_once
from sweep import size_text

RANKS = 64
# By size, what a rank sends to each other one: inline, eagerly, and by rendezvous. Each is more
# than its credit window.
COUNTS = {64: 2500, 16 * KIB: 10, 256 * KIB: 1}
# The shorter stage comes on both sides of the longer, since the machine's speed drifts.
FACTORS = 1, 1, 10, 1
HEADINGS = ['Parcels to each rank', 'MiB', 'MiB at ten times', 'Growth', 'Seconds', 'Growth']


def cells(stages: list[tuple[float, float]]) -> list[str]:
    """Takes the seconds and the KiB of a stage for each of FACTORS."""
    longer = FACTORS.index(10)
    before, after = (stages[index][1] / KIB for index in (longer - 1, longer))
    seconds = median(stage[0] for index, stage in enumerate(stages) if index != longer)
    growth = stages[longer][0] / seconds
    return [number(before), number(after), f'{after / before:.2f}', number(seconds), number(growth)]


def lines_for(field: Field) -> list[list[str]]:
    """One job takes every size in turn, since starting it takes longer than most stages."""
    arguments = (str(value) for size, count in COUNTS.items() for factor in FACTORS
                 for value in (size, factor * count))
    output, _ = run_once((*field.pprun(RANKS), str(field.build / 'bench/all_to_all'), *arguments),
                         patience=90)
    stages = ((float(seconds), float(kib)) for seconds, kib in map(str.split, output.splitlines()))
    return [[f'{field.provider}, {count:,} of {size_text(size)}',
             *cells([next(stages) for _ in FACTORS])] for size, count in COUNTS.items()]


def report(build: Path, rounds: int) -> str:
    """One job on each provider is long enough, whatever the rounds."""
    lines, failures = [HEADINGS], ''
    for provider in PROVIDERS:
        try:
            lines += lines_for(Field(build, provider))
        except Failure as failure:
            failures += f'\n\nThe job on {provider} failed: {failure}'
    return markdown(lines) + failures
