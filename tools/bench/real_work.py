"""Runs two of the examples beside their MPI versions, and checks that all answers are the same."""

import functools
import itertools
import random
import re
import string
from pathlib import Path

from contenders import Contender, Field
from rows import Case, Entry, Row, entries
from running import Command, Failure, Sample, run_once

TABLE_BITS = 24  # 128 MiB a rank. As in GUPS, little of it fits a cache.
VOCABULARY = 50_000
WORDS_A_FILE = 250_000
# In bytes. The least is the most that Open MPI sends on shm with no rendezvous.
BATCH_SIZES = {'shm': (4000, 32768), 'tcp': (32768,)}
# Plain MPI would take a minute for the whole on tcp, so both sides get one such share of it.
PLAIN_SHARES = {'shm': 4, 'tcp': 200}


def real_work_rows(field: Field) -> list[Row]:
    """A case's size is the items of both ranks together."""
    rows = []
    for name, program, items in (('wordcount', 'bin/wordcount --time', 8_000_000),
                                 ('updates', 'bin/updates', 16_000_000)):
        few, all_items = Case(name, items // PLAIN_SHARES[field.provider]), Case(name, items)
        ours = field.ours(program=program)
        aggregated = [peer for size in BATCH_SIZES[field.provider]
                      for peer in field.mpis(f'bench/{{}}_{name} {size}')]
        rows += [Row(f'{field.provider}, {name}, to plain MPI', 'M/s', Entry(ours, few),
                     entries(field.mpis(f'bench/{{}}_{name} 1'), few)),
                 Row(f'{field.provider}, {name}, to aggregated MPI', 'M/s', Entry(ours, all_items),
                     entries(aggregated, all_items))]
    return rows


@functools.cache
def text_file(folder: Path, words: int, rank: int) -> str:
    """Made-up words, as common as Zipf's law says. The commoner are shorter, as in a language."""
    letters = random.Random(0)
    vocabulary = [''.join(letters.choices(string.ascii_lowercase,
                                          k=letters.randint(1, 3) + place.bit_length() // 2))
                  for place in range(VOCABULARY)]
    weights = list(itertools.accumulate(1 / place for place in range(1, VOCABULARY + 1)))
    path = folder / f'words-{words}-{rank}.txt'
    path.write_text(' '.join(random.Random(rank).choices(vocabulary, cum_weights=weights, k=words)))
    return str(path)


def arguments(folder: Path, workload: str, items: int) -> Command:
    if workload == 'updates':
        return str(TABLE_BITS), str(items // 2)
    words = min(WORDS_A_FILE, items // 2)
    return (text_file(folder, words, 0), text_file(folder, words, 1)) * (items // 2 // words)


class Jobs:
    """Starts a whole job for each run. The job times its work, without its start and its end."""
    version = ''
    # By case, the first answer and who gave it.
    answers: dict[str, tuple[str, Contender]] = {}

    def __init__(self, contender: Contender) -> None:
        self.contender, self.folder = contender, contender.build / 'bench'

    def time_one_item(self, case: str) -> Sample:
        workload, items = case.split()[:2]
        command = self.contender.command + arguments(self.folder, workload, int(items))
        answer, errors = run_once(command)
        expected, giver = self.answers.setdefault(case, (answer, self.contender))
        if answer != expected:
            raise Failure(f'its answer is not that of {giver}')
        seconds = re.search(r'^([\d.]+) seconds$', errors, re.MULTILINE)
        if not seconds:
            raise Failure('it printed no time')
        return Sample(float(seconds[1]) / int(items))

    def measure(self, case: str, runs: int, microseconds: int) -> list[Sample]:
        return [self.time_one_item(case) for _ in range(runs)]

    def close(self) -> None:
        """Every job has ended already."""
