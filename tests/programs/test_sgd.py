"""The training example, against the same training in one process."""

import os
import re
import signal
import subprocess

from programs import BIN, PROVIDERS, ProgramTest, pprun

SGD = BIN / 'sgd'
STEPS = '--steps', '400'


def reports(text):
    """By step, the workers and the loss."""
    return {int(step): (int(workers), float(loss))
            for step, workers, loss in re.findall(r'step (\d+), workers (\d+), loss (\S+)', text)}


class Sgd(ProgramTest):
    def assert_trains_like_one_process(self, found):
        expected = reports(self.output_of(SGD, *STEPS))
        self.assertLess(expected[400][1], expected[20][1] / 2)
        self.assertIn(400, found)
        for step, (_, loss) in found.items():
            self.assertAlmostEqual(loss, expected[step][1], delta=1e-5, msg=f'step {step}')

    def start(self, *command):
        process = self.enterContext(subprocess.Popen(
            [*command, *STEPS, '--pause', '10', '--listen', '127.0.0.1:0'], text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env=os.environ | {'PP_SERVICE_SECRET': 'test'}))
        self.addCleanup(process.terminate)
        return process

    def read_until(self, process, is_enough, text=''):
        while not is_enough(text):
            line = process.stdout.readline()
            self.assertTrue(line, text)
            text += line
        return text

    def test_any_number_of_workers_learns_what_one_process_does(self):
        for ranks, provider in zip((5, 2), PROVIDERS):
            found = reports(self.output_of(*pprun(ranks, provider), SGD, *STEPS))
            self.assertEqual([workers for workers, _ in found.values()], [ranks] * 20)
            self.assert_trains_like_one_process(found)

    def test_job_goes_on_without_a_killed_rank_and_a_late_worker_joins_it(self):
        job = self.start(*pprun(3, 'auto'), '--keep-going', SGD)
        text = self.read_until(job, lambda text: text.count('listens') == 3 and 'step 20,' in text)
        ranks = {int(rank): (int(pid), address) for rank, pid, address in
                 re.findall(r'rank (\d), process (\d+), listens at (.*)', text)}
        os.kill(ranks[0][0], signal.SIGKILL)
        text = self.read_until(job, lambda text: 'workers 2' in text, text)

        # The job stands still meanwhile, however long the new worker takes to start.
        os.kill(ranks[1][0], signal.SIGSTOP)
        try:
            late = self.start(SGD, '--join', ranks[2][1])
            self.read_until(late, lambda text: 'asked to join' in text)
        finally:
            os.kill(ranks[1][0], signal.SIGCONT)
        found = reports(text + job.stdout.read())
        self.assertEqual((late.wait(60), late.stderr.read()), (0, ''))
        self.assertEqual(job.wait(60), 128 + signal.SIGKILL)
        self.assertRegex(''.join(str(workers) for workers, _ in found.values()), r'^3+2+3+$')
        self.assert_trains_like_one_process(found)

    def test_bad_options_are_bad_usage(self):
        for arguments in ('--steps',), ('--steps', '-1'), ('--join', 'x'), ('10', '10'):
            self.assert_fails(2, 'usage:', SGD, *arguments)
