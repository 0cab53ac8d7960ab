"""Jobs on several hosts of the lab, under a real srun and under pprun over ssh. It needs root."""

import unittest

from bootstrap.slurm import start_slurm
from jobs import PPRUN, SCENARIOS, TIMEOUT, Word, scenario
from lab import Lab


class Hosts(unittest.TestCase):
    def setUp(self) -> None:
        self.lab = self.enterContext(Lab())
        self.hosts = self.lab.add_cluster(3, sshd=True)

    def run_job(self, *command: Word) -> str:
        output = self.hosts[0].run(command, timeout=TIMEOUT).stdout
        self.assertIn('passed\n', output)
        return output

    def test_under_srun_with_each_plugin_and_no_option(self) -> None:
        start_slurm(self.lab, self.hosts)
        for plugin in 'none', 'pmi2', 'pmix':
            with self.subTest(plugin):
                output = self.run_job('srun', f'--mpi={plugin}', '-N3', '-n4', SCENARIOS,
                                      '--scenario=everyone')
                self.assertEqual(output.count(' of 4 on pp\n'), 4)

    def test_arguments_and_floods_cross_hosts_under_pprun(self) -> None:
        for name, hosts in ('arguments', 'node1,node2'), ('flood', 'node1:2,node2'):
            with self.subTest(name):
                self.run_job(PPRUN, '-H', hosts, *scenario(name))
