"""A program starts under each launcher with no option, linked or with the adapter preloaded."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

from jobs import BUILD, PPRUN, SCENARIOS, JobTest, Word, free_port, scenario

EXAMPLE = Path(__file__).resolve().parents[1] / 'example'
EVERYONE: list[Word] = [SCENARIOS, '--scenario=everyone']
TWO = '0 of 2 on pp\n1 of 2 on pp\npassed\n'
CPUS = sorted(os.sched_getaffinity(0))


class Launching(JobTest):
    def test_under_pprun(self) -> None:
        self.assertEqual(self.run_job(2, *EVERYONE), TWO)
        self.assertEqual(self.run_job(6, *scenario('everyone')).count(' of 6 on pp\n'), 6)

    @unittest.skipUnless(shutil.which('mpirun.openmpi'), 'Open MPI is not installed')
    def test_under_open_mpi(self) -> None:
        job = self.start('mpirun.openmpi', '--allow-run-as-root', '--oversubscribe', '-n', '2',
                         *EVERYONE)
        self.assertEqual(self.assert_ends_well(job), TWO)

    @unittest.skipUnless(shutil.which('mpiexec.hydra'), 'MPICH is not installed')
    def test_under_mpich(self) -> None:
        job = self.start('mpiexec.hydra', '-n', '2', *EVERYONE)
        self.assertEqual(self.assert_ends_well(job), TWO)

    def test_with_the_variables_of_srun_which_hpx_reads_too(self) -> None:
        step = {'SLURM_JOB_ID': str(os.getpid()), 'SLURM_STEP_ID': '0', 'SLURM_NTASKS': '2',
                'SLURM_STEP_NUM_TASKS': '2', 'SLURM_STEP_NODELIST': 'localhost',
                'SLURM_STEP_TASKS_PER_NODE': '2', 'SLURM_NODEID': '0',
                'SLURM_JOB_CPUS_PER_NODE': '2'}
        job = [self.start(*EVERYONE, SLURM_PROCID=rank, SLURM_LOCALID=rank, **step)
               for rank in '01']
        self.assertEqual([self.assert_ends_well(process) for process in job], [TWO, ''])

    def test_with_hpxs_own_options_and_no_launcher(self) -> None:
        options = '--hpx:localities=3', f'--hpx:ini=hpx.parcel.port={free_port()}'
        agas = options[1].replace('parcel', 'agas')
        job = [self.start(*scenario('everyone', *options, agas, f'--hpx:node={node}'))
               for node in range(3)]
        outputs = [self.assert_ends_well(process) for process in job]
        self.assertEqual(outputs[0].count(' of 3 on pp\n'), 3)

    def test_alone(self) -> None:
        self.assertIn('0 of 1 on', self.assert_ends_well(self.start(*EVERYONE)))

    def test_help_needs_no_other_rank(self) -> None:
        alone = self.start(SCENARIOS, '--hpx:help', PP_RANK='1', PP_SIZE='2',
                           PP_ROOT=f'localhost:{free_port()}')
        self.assertIn('--scenario', self.assert_ends_well(alone))

    def test_preloaded_into_a_program_that_is_already_built(self) -> None:
        job = self.start(PPRUN, '-n', '2', 'env', f'LD_PRELOAD={BUILD}/libparcelport_hpx.so',
                         BUILD / 'bench/actions', '--test=round_trip', '--seconds=0.01',
                         '--hpx:list-parcel-ports')
        self.assertRegex(self.assert_ends_well(job), r'(?s)pp, enabled, bootstrap.*round_trip \d')

    def test_linked_to_the_installed_adapter(self) -> None:
        prefix, build = f'{self.folder}/prefix', f'{self.folder}/build'
        found = [f'-D{name}={os.environ[name]}' for name in ('HPX_DIR', 'parcelport_DIR')]
        for arguments in (['--install', str(BUILD), '--prefix', prefix],
                          ['-S', str(EXAMPLE), '-B', build, f'-DCMAKE_PREFIX_PATH={prefix}', *found,
                           '-DCMAKE_BUILD_TYPE=Release', '-DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG',
                           '-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed'],
                          ['--build', build]):
            subprocess.run(['cmake', *arguments], check=True, stdout=subprocess.DEVNULL)
        self.assertEqual(self.assert_ends_well(self.start(PPRUN, '-n', '2', f'{build}/hello')),
                         'hello from locality 0\nhello from locality 1\n')

    @unittest.skipIf(len(CPUS) < 2, 'there is only one CPU')
    def test_workers_stay_on_the_cpus_that_the_launcher_gave(self) -> None:
        def bound_to(cpu: int) -> list[Word]:
            return ['-n', '1', 'taskset', '-c', str(cpu), SCENARIOS, '--scenario=workers']

        job = self.start(PPRUN, '--bind', 'none', *bound_to(CPUS[1]), ':', *bound_to(CPUS[0]))
        self.assertEqual(self.assert_ends_well(job),
                         f'1 on CPU {CPUS[1]}\n1 on CPU {CPUS[0]}\npassed\n')

    @unittest.skipIf(len(CPUS) < 2, 'there is only one CPU')
    def test_a_count_of_workers_overrides_the_binding(self) -> None:
        for option in '--hpx:threads=2', '-t2', '--hpx:ini=hpx.os_threads=2':
            with self.subTest(option):
                job = self.start('taskset', '-c', str(CPUS[0]), SCENARIOS, '--scenario=workers',
                                 option)
                self.assertRegex(self.assert_ends_well(job), '^2 on CPU')

    def test_options_that_contradict_the_launcher_are_refused(self) -> None:
        for option, message in (('--hpx:localities=3', 'is 3, but the launcher has started 2'),
                                ('--hpx:worker', 'takes rank 0 for a worker')):
            with self.subTest(option):
                self.assert_fails(self.start(PPRUN, '-n', '2', *EVERYONE, option), message)
