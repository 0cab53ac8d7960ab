"""One program starts and aborts, unchanged, under a real srun, with and without a PMI plugin."""

import os

from lab import Lab

from .slurm import start_slurm
from .support import SEND_TO_ALL, JOINER, PPRUN, JobTest

PLUGINS = "none", "pmi2", "pmix"


class Srun(JobTest):
    @classmethod
    def setUpClass(cls):
        cls.lab = cls.enterClassContext(Lab())
        cls.hosts = [cls.lab.add_host(f"h-{n:03}", f"10.1.0.{n}/16") for n in (8, 9, 10)]
        start_slurm(cls.lab, cls.hosts)

    def setUp(self):
        self.variables = {}

    def submit(self, *command, env=None):
        return self.start(command, env, self.hosts[2])

    def test_a_job_runs_on_several_hosts_with_uneven_counts(self):
        for plugin in PLUGINS:
            with self.subTest(plugin=plugin):
                job = self.submit("srun", f"--mpi={plugin}", "-N3", "-n11", SEND_TO_ALL)
                self.assert_one_job([job], 11)
                self.assertRegex(job.output, "by self( shm)*( tcp)+\n")

    def test_a_job_runs_on_one_host(self):
        self.assert_one_job([self.submit("srun", "-N1", "-n3", SEND_TO_ALL)], 3)

    def test_a_process_can_start_again(self):
        for plugin in PLUGINS:
            with self.subTest(plugin=plugin):
                self.assert_exits([self.submit("srun", f"--mpi={plugin}", "-N2", "-n4", JOINER,
                                               "cycle=5")])

    def test_abort_ends_the_step_with_its_code(self):
        for plugin in PLUGINS:
            with self.subTest(plugin=plugin):
                self.assert_exits([self.submit("srun", f"--mpi={plugin}", "-N2", "-n4", SEND_TO_ALL,
                                               "abort", "7")], 7)

    def test_ranks_may_be_laid_out_in_any_order(self):
        self.assert_one_job([self.submit("srun", "-N3", "-n6", "-m", "cyclic", SEND_TO_ALL)], 6)
        self.assert_one_job([self.submit("srun", "-n4", "-m", "arbitrary", "-w",
                                         "h-010,h-008,h-009,h-010", SEND_TO_ALL)], 4)

    def test_a_distribution_may_have_flags(self):
        for distribution in "arbitrary,NoPack", "cyclic:block,Pack":
            with self.subTest(distribution=distribution):
                self.assert_one_job([self.submit("srun", "-n3", "-m", distribution, "-w",
                                                 "h-010,h-008,h-009", JOINER, "join")], 3)

    def submit_two_components(self, plugin, first, rest):
        return self.submit("srun", f"--mpi={plugin}", "-n2", "-N1", "-w", first, JOINER, "join",
                           ":", "-n3", "-N2", "-w", rest, JOINER, "join")

    def test_a_heterogeneous_step_is_one_job_wherever_rank_0_is(self):
        for plugin in "none", "pmi2":
            with self.subTest(plugin=plugin):
                self.assert_one_job([self.submit_two_components(plugin, "h-010", "h-008,h-009")], 5)

    def test_a_heterogeneous_step_is_one_job_under_pmix(self):
        # The PMIx plugin of Slurm 22.05 fails unless the components' nodes are in order. After one
        # such step in a hundred, even of `true`, srun hangs in pmixp_abort_agent_stop. So this test
        # does not wait for srun to exit.
        job = self.submit_two_components("pmix", "h-008", "h-009,h-010")
        self.addCleanup(self.hosts[0].run, ["scancel", "--user=root"])
        ranks, tokens = zip(*(job.expect("rank ").split(" token ") for _ in range(5)))
        self.assertCountEqual(ranks, [f"{rank} of 5" for rank in range(5)])
        self.assertEqual(len(set(tokens)), 1)

    def test_a_heterogeneous_step_runs_inside_an_ordinary_allocation(self):
        job = self.submit("salloc", "-N3", "--exclusive", "srun", "-n2", "-N1", "-w", "h-010",
                          JOINER, "join", ":", "-n2", "-N1", JOINER, "join")
        self.assert_one_job([job], 4)

    def on_a_terminal(self, plugin, *command):
        """Runs a step of three tasks, of which task 0 gets a terminal."""
        return self.submit("python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])",
                           "srun", f"--mpi={plugin}", "-N1", "-n3", "--pty", *command)

    def test_a_program_in_an_interactive_shell_is_a_job_of_one_and_is_told_why(self):
        for plugin in PLUGINS:
            with self.subTest(plugin=plugin):
                shell = self.on_a_terminal(plugin, "bash", "--norc")
                shell.tell(f"{JOINER} join; exit\n".encode())
                self.assert_one_job([shell])
                self.assertIn("srun --pty", shell.output)

    def test_a_step_that_is_started_from_an_interactive_shell_is_a_whole_job(self):
        shell = self.on_a_terminal("none", "bash", "--norc")
        shell.tell(f"srun --overlap -n3 timeout 60 {JOINER} join; exit\n".encode())
        self.assert_one_job([shell], 3)

    def test_a_program_that_every_task_runs_is_a_whole_job_even_with_a_terminal(self):
        job = self.on_a_terminal("none", "sh", "-c", '"$0" join; true', JOINER)
        job.expect("rank 0 of 3")
        self.assert_exits([job])

    def test_a_task_that_runs_something_else_is_blamed_on_the_step(self):
        script = '[ $SLURM_PROCID = 1 ] || PP_BOOTSTRAP_TIMEOUT=300ms "$0" join'
        self.assert_fail([self.submit("srun", "-N1", "-n2", "sh", "-c", script, JOINER)],
                         "rank 1 did not reach .*Every task of the Slurm step")

    def test_the_library_can_be_unloaded_and_loaded_again(self):
        for plugin in PLUGINS:
            with self.subTest(plugin=plugin):
                job = self.submit("srun", f"--mpi={plugin}", "-N1", "-n2",
                                  os.environ["PLUGIN_HOST"], os.environ["LIBRARY"])
                self.assert_one_job([job], 2)

    def test_a_second_program_in_a_task_runs_or_is_told_of_the_first(self):
        script = '"$0" join >/dev/null && PP_BOOTSTRAP_TIMEOUT=20s "$0" join'
        for plugin in PLUGINS:
            with self.subTest(plugin=plugin):
                job = self.submit("srun", f"--mpi={plugin}", "-N2", "-n2", "sh", "-c", script,
                                  JOINER)
                if plugin == "pmi2":
                    self.assert_fail([job], "an earlier program on this rank")
                else:
                    self.assert_one_job([job], 2)

    def test_steps_of_one_allocation_run_side_by_side(self):
        script = 'for step in 1 2 3; do srun --overlap -n4 "$0" join & done; wait'
        job = self.submit("salloc", "-N2", "-n4", "sh", "-c", script, JOINER)
        self.assert_exits([job])
        tokens = [line.split()[-1] for line in job.output.splitlines()]
        self.assertEqual([tokens.count(token) for token in set(tokens)], [4, 4, 4], job.errors)

    def test_a_program_in_a_batch_script_is_a_job_of_one(self):
        output = self.lab.folder / "batch.out"
        self.assert_exits([self.submit("sbatch", "--wait", "-N2", "-n4", f"--output={output}",
                                       f"--wrap={SEND_TO_ALL}")])
        self.assertEqual(output.read_text(), "rank 0 of 1 by self\n")

    def test_pprun_inside_a_step_makes_a_job_of_its_own(self):
        self.assert_one_job([self.submit("srun", "--mpi=pmi2", "-n1", PPRUN, "-H", "localhost:3",
                                         SEND_TO_ALL)], 3)

    def test_the_size_can_come_from_the_task_counts(self):
        self.assert_one_job([self.submit("srun", "-N3", "-n5", "env", "-u", "SLURM_STEP_NUM_TASKS",
                                         "SLURM_NTASKS=99", SEND_TO_ALL)], 5)
