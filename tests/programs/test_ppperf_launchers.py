"""ppperf under launchers other than pprun."""

import os

from ppperf import PPPERF, PpperfTest


class Launchers(PpperfTest):
    def test_batch_runs_under_mpi_launchers(self):
        # Two of Open MPI's launchers that share a TMPDIR remove each other's folder.
        environment = os.environ | {'TMPDIR': str(self.folder), 'OMPI_ALLOW_RUN_AS_ROOT': '1',
                                    'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1'}
        for launcher in ['mpirun.openmpi', '--oversubscribe'], ['mpiexec.mpich']:
            with self.subTest(launcher):
                rows = self.results(['-t am_lat', '-t put_bw -x tcp -d lo', '-t barrier'],
                                    *launcher, '-n', '2', PPPERF, '-n', '5', env=environment)
                self.assertEqual([(row['ranks'], row['provider']) for row in rows],
                                 [(2, 'shm'), (2, 'tcp'), (2, 'shm')])
