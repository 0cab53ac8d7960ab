"""One script runs under each launcher, with no variable and no secret set.

The manual's example, which CI runs, covers torchrun and pprun on one host.
"""

import sys
import unittest
from pathlib import Path

from bootstrap.slurm import start_slurm
from lab import Lab

from .ranks import PATIENCE, PPRUN

SCRIPT = Path(__file__).with_name('torch_script.py')


class OnHosts(unittest.TestCase):
    @classmethod
    def start_lab(cls, **options):
        cls.lab = cls.enterClassContext(Lab())
        cls.lab.variables['OMP_NUM_THREADS'] = '1'
        cls.hosts = cls.lab.add_cluster(2, **options)

    def output_of(self, *command, **options):
        result = self.hosts[1].run([str(word) for word in command], timeout=PATIENCE, **options)
        self.assertFalse((self.lab.home / '.config/parcelport').exists())
        return result.stdout


class Slurm(OnHosts):
    @classmethod
    def setUpClass(cls):
        cls.start_lab()
        start_slurm(cls.lab, cls.hosts)

    def test_srun(self):
        self.assertEqual(self.output_of('srun', '-N2', '-n2', sys.executable, SCRIPT),
                         'total [3, 0]\n')


class Others(OnHosts):
    @classmethod
    def setUpClass(cls):
        cls.start_lab(sshd=True)
        start_slurm(cls.lab, cls.hosts)

    def test_srun_with_each_plugin_and_with_rank_0_on_the_last_host(self):
        for plugin in 'none', 'pmi2', 'pmix':
            with self.subTest(plugin):
                self.assertEqual(self.output_of('srun', f'--mpi={plugin}', '-n3', '-m', 'arbitrary',
                                                '-w', 'node2,node1,node2', sys.executable, SCRIPT),
                                 'total [6, 1]\n')

    def test_srun_with_the_stores_address_given(self):
        self.assertEqual(self.output_of('srun', '-N2', '-n2', sys.executable, SCRIPT,
                                        env={'MASTER_ADDR': 'node1', 'MASTER_PORT': '29500'}),
                         'total [3, 0]\n')

    def test_mpirun(self):
        self.assertEqual(self.output_of('mpiexec.hydra', '-launcher', 'fork', '-n', 2,
                                        sys.executable, SCRIPT), 'total [3, 1]\n')

    def test_pprun_over_ssh(self):
        self.assertEqual(self.output_of(PPRUN, '-H', 'node1:2,node2', '-x', 'PYTHONPATH',
                                        sys.executable, SCRIPT), 'total [6, 1]\n')

    def test_torchrun_on_two_hosts(self):
        self.assertEqual(self.output_of(
            'srun', '-N2', '-n2', 'sh', '-c',
            f'{sys.executable} -m torch.distributed.run --nnodes=2 --node-rank=$SLURM_PROCID '
            f'--master-addr=node1 {SCRIPT}'), 'total [3, 0]\n')

    def test_a_script_that_ends_with_work_under_way_exits(self):
        self.assertEqual(self.output_of(PPRUN, '-n', 2, sys.executable, SCRIPT, 'abandon'),
                         'total [3, 1]\n')

    def test_a_rank_that_raises_fails_a_receive_from_any_rank(self):
        output = self.output_of(PPRUN, '-n', 3, '--keep-going', sys.executable, SCRIPT, 'raise',
                                check=False)
        self.assertEqual(output.count('rank 1 has failed'), 2, output)
