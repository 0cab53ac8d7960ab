"""`tools/dev bench`: its arithmetic on made-up samples, and that what it would run does run."""

import sys
import time
import unittest

from programs import BUILD, SOURCE

sys.path.append(str(SOURCE / 'tools/bench'))
from bench import Programs, Work, plan, seconds_each  # noqa: E402
from results import OURS, Measurement, Row, Sample, Target, table, wanting  # noqa: E402

NEAR, FAR = 60e-9, 280e-9


def measured(row, *runs):
    """Each run is a contender, its microseconds, and the probes before and after it."""
    return [Measurement(row, contender, Sample(microseconds / 1e6, before, after))
            for contender, microseconds, before, after in runs]


def cells(unit, target, *runs):
    text = table(measured(Row('work', unit, {OURS: [], 'peer': []}, Target('peer', target)), *runs))
    return [[cell.strip() for cell in line.split('|')[3:-1]] for line in text.splitlines()[2:]]


class Table(unittest.TestCase):
    def test_each_placement_has_its_own_medians(self):
        found = cells('µs', 1,
                      (OURS, 1, NEAR, NEAR), (OURS, 2, NEAR * 1.2, NEAR), (OURS, 9, NEAR, NEAR),
                      ('peer', 4, NEAR, NEAR), (OURS, 12, FAR, FAR), ('peer', 8, FAR, FAR))
        self.assertEqual(found, [['2.00', 'peer', '4.00', '0.500', '≤ 1, met', '60', '3, 1'],
                                 ['12.0', 'peer', '8.00', '1.50', '≤ 1, MISSED', '280', '1, 1']])

    def test_runs_that_moved_or_have_no_like_are_not_compared(self):
        found = cells('µs', 1, (OURS, 1, NEAR, NEAR), ('peer', 4, FAR, FAR), ('peer', 4, NEAR, FAR))
        self.assertEqual(found, [['', 'peer', '', '', 'no like runs', '', '0']])

    def test_target_for_a_rate_is_a_least_ratio(self):
        runs = (OURS, 0.1, NEAR, NEAR), ('peer', 4, NEAR, NEAR)
        self.assertEqual(cells('M/s', 50, *runs)[0][:5],
                         ['10.0', 'peer', '0.250', '40.0', '≥ 50, MISSED'])
        self.assertEqual(cells('M/s', 30, *runs)[0][4], '≥ 30, met')

    def test_contender_runs_again_until_it_has_like_runs(self):
        row = Row('work', 'µs', {OURS: [], 'peer': []})
        runs = [(OURS, 1, NEAR, NEAR), (OURS, 1, NEAR, NEAR), ('peer', 1, NEAR, NEAR),
                ('peer', 1, FAR, FAR), ('peer', 1, FAR, NEAR)]
        self.assertEqual(wanting(row, [], 2), [OURS, 'peer'])
        self.assertEqual(wanting(row, measured(row, *runs), 2), ['peer'])
        self.assertEqual(wanting(row, measured(row, *runs, ('peer', 1, NEAR, NEAR)), 2), [])


class Contenders(unittest.TestCase):
    def check_runs(self, command, messages):
        with self.subTest(' '.join(command)):
            start = time.monotonic()
            seconds = seconds_each(command)
            self.assertTrue(0 < seconds * messages < time.monotonic() - start)

    def test_each_ppperf_command_of_the_plan_runs_on_shm(self):
        commands = {tuple(command) for row in plan(BUILD) for command in row.commands.values()
                    if str(BUILD / 'bin/ppperf') in command and 'shm' in command}
        self.assertGreater(len(commands), 10)
        for command in sorted(commands):
            self.check_runs([*command, '-n', '3', '-w', '0'], 3)

    def test_peers_report_sound_times(self):
        programs = Programs(BUILD, 'shm')
        for size in 8, 100_000:
            self.check_runs(programs.baseline('ucx', Work('signal', size), 20), 2 * 20)
        for work in Work('barrier', 0), Work('allreduce', 800), Work('broadcast', 1 << 20):
            self.check_runs(programs.mpi(work, 20), 20)
