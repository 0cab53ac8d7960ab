"""`tools/dev bench`: its arithmetic on made-up samples, and that what it would run does run."""

import subprocess
import sys
import tempfile
import time
import unittest
from dataclasses import replace
from pathlib import Path

from programs import BUILD, SOURCE, ProgramTest

sys.path.append(str(SOURCE / 'tools/bench'))
import collectives  # noqa: E402
import memory  # noqa: E402
import page  # noqa: E402
import results  # noqa: E402
import sweep  # noqa: E402
from contenders import NEWEST_UCX, OURS, PROVIDERS, Contender, Field  # noqa: E402
from placement import Placed, placements  # noqa: E402
from real_work import Jobs, real_work_rows  # noqa: E402
from record import Record  # noqa: E402
from rows import Case, Entry, Row, connected_rows, main_rows, other_rows  # noqa: E402
from running import UNPLACED, Failure, Running, Sample, run_once  # noqa: E402
from turns import Effort, Turns, measure  # noqa: E402

NEAR, FAR = 60e-9, 280e-9


def entry(name, size=8, command=('true',), is_tuned=False):
    return Entry(Contender(name, 'shm', 'tuned' * is_tuned, command, is_tuned),
                 Case('latency', size))


US, UCX, MPICH, TUNED = entry(OURS), entry('UCX'), entry('MPICH'), entry('UCX', is_tuned=True)


def recorded(*runs):
    """Each run is an entry, its microseconds, and perhaps the probes before and after it."""
    record = Record()
    for each, microseconds, *probes in runs:
        record.samples.setdefault(each.key, []).append(
            Sample(microseconds / 1e6, *(probes or (NEAR, NEAR))))
    return record


def compared(unit, peers, *runs, **options):
    return results.comparison(Row('work', unit, US, peers),
                              Placed(recorded(*runs), **options))


class Tables(ProgramTest):
    def test_ratio_is_of_medians_and_to_the_best_peer(self):
        cells = compared('µs', [UCX, MPICH], (US, 1), (US, 2), (US, 9), (UCX, 8), (MPICH, 4))
        self.assertEqual([cells[OURS], cells['Best peer'], cells['Ratio']],
                         ['2.00', '4.00, MPICH', '0.500'])

    def test_best_peer_for_a_rate_has_the_highest(self):
        cells = compared('M/s', [UCX, MPICH], (US, 0.1), (UCX, 4), (MPICH, 5))
        self.assertEqual([cells['Best peer'], cells['Ratio']], ['0.250, UCX', '40.0'])

    def test_tuned_peer_has_a_ratio_of_its_own(self):
        cells = compared('µs', [UCX, TUNED], (US, 2), (UCX, 4), (TUNED, 1))
        self.assertEqual([cells['Ratio'], cells['To a tuned peer']], ['0.500', '2.00'])

    def test_each_placement_has_its_own_medians(self):
        runs = (US, 1), (US, 1), (UCX, 4), (US, 12, FAR, FAR), (UCX, 8, FAR, FAR * 1.2)
        for preferred, expected in ((None, ['0.250', '60', '1.50 at 280']),
                                    (300e-9, ['1.50', '280', '0.250 at 60'])):
            cells = compared('µs', [UCX], *runs, preferred=preferred)
            self.assertEqual([cells['Ratio'], cells['Line, ns'], cells['Elsewhere']], expected)

    def test_no_ratio_unless_every_peer_has_a_like_run(self):
        cells = compared('µs', [UCX, MPICH], (US, 1), (MPICH, 9), (UCX, 4, FAR, FAR),
                         (UCX, 4, NEAR, FAR))
        self.assertEqual(cells['Best peer'], 'no like runs')
        self.assertNotIn('Ratio', cells)

    def test_runs_with_no_probes_are_all_compared(self):
        runs = (US, 1), (US, 2), (US, 3), (UCX, 4)
        cells = compared('µs', [UCX], *((*run, UNPLACED, UNPLACED) for run in runs), (MPICH, 1))
        self.assertEqual([cells['Ratio'], cells['Line, ns']], ['0.500', ''])

    def test_stray_probe_does_not_split_a_placement(self):
        found = placements([150, 250, 260, 270, 280, 290, 60, 70])
        self.assertEqual([found[probe] for probe in (250, 290, 150, 60)], [270, 270, 150, 70])

    def test_row_runs_again_until_it_has_like_runs(self):
        row, effort = Row('work', 'µs', US, [UCX]), Effort(1, 1, 1, 0)
        runs = [(US, 1), (US, 1), (UCX, 1, FAR, FAR), (UCX, 1, FAR, NEAR)]
        self.assertEqual(Turns(effort, recorded(*runs)).wanting([row], 1), [row])
        self.assertEqual(Turns(effort, recorded(*runs, (UCX, 1))).wanting([row], 1), [])

    def test_later_saved_file_overrides(self):
        first = recorded((US, 1), (UCX, 2))
        first.failures[MPICH.key] = 'it ended'
        first.save(self.folder / 'first')
        recorded((US, 3), (MPICH, 4)).save(self.folder / 'second')
        record = Record()
        for name in 'first', 'second':
            record.load(self.folder / name)
        self.assertEqual(record, recorded((US, 3), (UCX, 2), (MPICH, 4)))

    def test_headline_has_the_providers_side_by_side(self):
        rows = [Row(name, 'µs', US, [UCX])
                for name in ('shm, 8 B latency', 'shm, 64 KiB latency', 'tcp, 8 B latency')]
        path = self.folder / 'page.md'
        path.write_text('a\n<!-- headline -->\nold\n<!-- end -->\nz\n')
        table = results.headline(rows, Placed(recorded((US, 1), (UCX, 2))))
        page.replace_tables(path, {'headline': table})
        self.assertEqual(path.read_text(), """a\n<!-- headline -->\n
| Work | shm | Best peer on shm | tcp | Best peer on tcp |
| --- | --- | --- | --- | --- |
| 8 B latency, µs | 1.00 | 2.00, UCX | 1.00 | 2.00, UCX |
\n<!-- end -->\nz\n""")
        with self.assertRaisesRegex(ValueError, 'no <!-- other -->'):
            page.replace_tables(path, {'other': table})

    def test_growth_is_from_the_shorter_stages(self):
        self.assertEqual(memory.cells([(9, 10240), (2, 20480), (21, 33792), (1, 40960)]),
                         ['20.0', '33.0', '1.65', '2.00', '10.5'])


class Cliffs(unittest.TestCase):
    def report(self, times):
        """Takes our time and the peer's, by size."""
        rows = [Row('', 'µs', entry(OURS, size), [entry('UCX', size)]) for size in times]
        record = recorded(*(run for row, pair in zip(rows, times.values())
                            for run in zip(row.entries(), pair)))
        line = sweep.report(rows, Placed(record)).splitlines()[2]
        return [cell.strip() for cell in line.split('|')[3:5]]

    def test_size_that_is_slower_than_the_peer_or_than_its_double_is_named(self):
        self.assertEqual(self.report({1024: (1, 1), 2048: (2.4, 2), 4073: (6, 9), 8192: (4, 9)}),
                         ['2 KiB (1.20)', '4073 B (1.50)'])

    def test_smooth_curve_shows_its_worst_size(self):
        self.assertEqual(self.report({1: (1.05, 1), 2: (1, 2), 4: (2, 3)}),
                         ['at worst 1 B (1.05)', 'at worst 1 B (1.05)'])


class Writing(unittest.TestCase):
    PAGE = '<!-- hardware -->\n<!-- end -->\n<!-- rails -->\nold\n<!-- end -->\n'

    def setUp(self):
        self.checkout = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.page = self.checkout / 'docs/reference/performance.md'
        self.page.parent.mkdir(parents=True)
        self.page.write_text(self.PAGE)

    def refusal(self, *options):
        result = subprocess.run([sys.executable, '-B', Path(page.__file__).with_name('bench.py'),
                                 '--build', BUILD, '--write', self.checkout, *options],
                                capture_output=True, text=True)
        self.assertEqual(result.returncode, 1)
        return result.stderr

    def test_part_of_a_table_does_not_replace_the_whole(self):
        self.assertIn('rows of main', self.refusal('--only', 'main tcp latency'))
        self.assertIn('rows of sweep', self.refusal('--only', 'sweep', '--sizes', '1', '8'))
        self.assertEqual(self.page.read_text(), self.PAGE)

    def test_report_that_failed_keeps_its_old_table(self):
        saved = self.checkout / 'saved.json'
        Record(reports={'rails': 'It failed.'}).save(saved)
        self.assertIn('old tables: rails', self.refusal('--only', 'rails', '--from', saved))
        self.assertIn('\nold\n', self.page.read_text())


class Contenders(unittest.TestCase):
    def test_every_contender_does_its_work_in_a_sound_time(self):
        for provider in PROVIDERS:
            cases = {}
            field = Field(BUILD, provider)
            for row in main_rows(field) + other_rows(field) + connected_rows(field):
                for each in row.entries():
                    contender, case = each.contender, each.case
                    if contender.name != NEWEST_UCX and not contender.is_tuned:
                        cases.setdefault(contender, set()).add(
                            replace(case, size=min(case.size, 300_000)))
            for contender, work in cases.items():
                with self.subTest(str(contender)):
                    self.check(contender, work)

    def check(self, contender, cases):
        running = Running(contender.command, patience=120)
        for case in cases:
            start = time.monotonic()
            sample, = running.measure(str(case), 1, 1)
            self.assertLess(sample.seconds, time.monotonic() - start)
        running.close()

    def test_examples_and_their_mpi_versions_agree_and_a_wrong_answer_shows(self):
        for row in real_work_rows(Field(BUILD, 'shm')):
            case = str(replace(row.ours.case, size=20_000))
            for each in row.ours, row.peers[0]:
                with self.subTest(each.key):
                    self.assertGreater(Jobs(each.contender).time_one_item(case).seconds, 0)
            wrong = Jobs(replace(row.ours.contender, command=('echo',)))
            self.assertRaisesRegex(Failure, 'answer is not', wrong.time_one_item, case)

    def test_all_to_all_gives_a_time_and_a_peak_for_each_stage(self):
        command = *Field(BUILD, 'shm').pprun(3), str(BUILD / 'bench/all_to_all')
        output, _ = run_once((*command, '64', '100', '262144', '2'), patience=120)
        self.assertRegex(output, r'\A([\d.e-]+ [1-9]\d{3,}\n){2}\Z')

    def test_every_library_gets_every_collective_right(self):
        cases = [*(f'{kind}:70000' for kind in collectives.KINDS),
                 *collectives.SINGLE_CASES.values()]
        times, failures = collectives.measure(Field(BUILD, 'shm', ranks=3), cases, 1)
        self.assertEqual(failures, {})
        self.assertEqual([list(by_case) for by_case in times.values()], [cases] * 3)
        self.assertRegex(collectives.cell(times, 'barrier:0'), r'^\*\*[\d.]+\*\*, [\d.,]+$')

    def test_table_outlasts_peers_that_fail_or_are_absent(self):
        steady = 'sh', '-c', 'echo 1.0; while read case; do echo 6e-8 2e-6 6e-8; done'
        row = Row('work', 'µs', entry(OURS, command=steady), [
            entry('UCX', command=steady), entry(NEWEST_UCX, command=()),
            entry('MPICH', command=('sh', '-c', 'echo 1.0; echo no memory >&2'))])
        record = Record()
        measure([row], Effort(1, 1, 1, 0), 2, record)
        text = results.ratios([row], Placed(record))
        for words in '2.00, UCX', '1.00', 'newest UCX is absent', 'it ended: no memory':
            self.assertIn(words, text)
        self.assertRegex(results.everyone([row], Placed(record)), r'2.00 +\| absent +\| failed')

    def test_contender_that_hangs_or_is_misused_says_so(self):
        with self.assertRaisesRegex(Failure, 'no answer'):
            Running(('sleep', '1000'), patience=0.01)
        for case, words in ('juggle 8 0 0 0', 'no such workload'), ('latency 8 0 0 4096', 'range'):
            with self.assertRaisesRegex(Failure, words):
                Running((str(BUILD / 'bench/bare_machine'),), patience=120).measure(case, 1, 1)
