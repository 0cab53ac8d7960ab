"""One program starts and aborts, unchanged, under Open MPI, MPICH and torchrun's variables."""

import os
import re

from lab import wait_until

from .loss_support import LOSS_REPORTER
from .support import SEND_TO_ALL, JOINER, PPRUN, LabTest

MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]
MPIEXEC = ["mpiexec.hydra"]
PLUGIN = [os.environ["PLUGIN_HOST"], os.environ["LIBRARY"]]


class UnderMpi:
    """For both launchers. `launcher` is the command, and `on_two_hosts` its options for that."""

    def setUp(self):
        super().setUp()
        self.hosts = self.lab.add_cluster(2, sshd=True)

    def launch(self, size, *command):
        return self.launch_here(size, *self.on_two_hosts(size // 2), *command)

    def launch_here(self, size, *command, env=None):
        return self.start([*self.launcher, "-n", str(size), *command], env, self.hosts[0])

    def test_a_job_runs_on_two_hosts_with_no_secret_file(self):
        job = self.launch(12, SEND_TO_ALL)
        self.assert_one_job([job], 12)
        self.assertIn("rank 0 of 12 by self" + " shm" * 5 + " tcp" * 6, job.output)
        self.assertFalse((self.lab.home / ".config/parcelport").exists())

    def test_a_job_may_have_one_rank(self):
        self.assert_one_job([self.launch_here(1, SEND_TO_ALL)])

    def test_a_process_can_start_again_and_hold_several_ports(self):
        job = self.launch(4, JOINER, "cycle=20", "join", "join")
        self.assert_exits([job])
        self.assertEqual(job.output.count("cycled 20"), 4)

    def test_the_library_can_be_unloaded_and_loaded_again(self):
        self.assert_one_job([self.launch(4, *PLUGIN)], 4)

    def test_abort_ends_the_job_with_its_code(self):
        for code in 7, 0:
            self.assert_exits([self.launch(4, SEND_TO_ALL, "abort", str(code))], code)

    def test_abort_keeps_its_code_while_the_ranks_communicate(self):
        for _ in range(2):
            self.assert_exits([self.launch(12, SEND_TO_ALL, "interrupt", "7")], 7)

    def test_every_survivor_hears_of_a_death(self):
        # The launcher would end the job, so the shells stay until all survivors have written.
        heard = self.lab.folder / "heard"
        script = (f'"$0" send=0 0:receive=4 0:die hear=1 >>{heard}; '
                  f'until [ $(grep -c closed: {heard}) = 3 ]; do sleep 0.1; done')
        job = self.launch(4, "sh", "-c", script, LOSS_REPORTER)
        job.finish()
        self.assertEqual(re.findall(r"^lost (\d+)", heard.read_text(), re.M), ["0"] * 3, job.errors)

    def test_abort_works_before_any_start(self):
        script = f'[ ${self.rank_variable} = 1 ] && exec "$0" abort=7; exec "$0" compute'
        self.assert_exits([self.launch(2, "sh", "-c", script, JOINER)], 7)

    def test_a_rank_that_never_starts_gives_a_timeout(self):
        over = self.lab.folder / "over"
        script = (f'if [ ${self.rank_variable} = 1 ]; then '
                  f'until [ -e {over} ]; do sleep 0.1; done; exit; fi; '
                  f'PP_BOOTSTRAP_TIMEOUT=2s "$0" join; status=$?; : >{over}; exit $status')
        job = self.launch(2, "sh", "-c", script, JOINER)
        self.assertNotEqual(job.finish(), 0)
        self.assertIn(self.timeout_message, job.errors)

    def test_pprun_inside_it_makes_a_job_of_its_own(self):
        job = self.launch_here(1, PPRUN, "-n", "3", SEND_TO_ALL)
        self.assert_one_job([job], 3)

    def test_inside_pprun_it_makes_a_job_of_its_own(self):
        job = self.start([PPRUN, "-n", "1", *self.launcher, "-n", "3", SEND_TO_ALL],
                         host=self.hosts[0])
        self.assert_one_job([job], 3)

    def test_torchruns_variables_inside_it_win(self):
        # The shell stands for torchrun: it has the outer variables, and its children have both.
        script = ('for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 MASTER_ADDR=node1 '
                  'MASTER_PORT=29500 "$0" & done; wait')
        job = self.launch_here(1, "sh", "-c", script, SEND_TO_ALL)
        self.assert_one_job([job], 3)

    def test_variables_from_outside_it_lose(self):
        job = self.launch_here(2, SEND_TO_ALL, env=torchrun(5, 9, "nowhere"))
        self.assert_one_job([job], 2)


class OpenMpi(UnderMpi, LabTest):
    launcher = MPIRUN
    rank_variable = "PMIX_RANK"
    timeout_message = "rank 1 did not reach pp_start within 2s"

    def on_two_hosts(self, each):
        return ["-H", f"node1:{each},node2:{each}"]

    def test_a_step_of_the_wall_clock_does_not_end_a_wait(self):
        stepped = ["env", f"LD_PRELOAD={os.environ['WALL_CLOCK_STEP']}", "WALL_CLOCK_STEP=-3600"]
        self.assert_one_job([self.launch_here(2, *stepped, SEND_TO_ALL)], 2)

    def test_a_second_program_on_each_rank_runs_too(self):
        job = self.launch(4, "sh", "-c", '"$0" join >/dev/null && "$0" join', JOINER)
        self.assert_one_job([job], 4)

    def test_mpiexec_inside_it_wins(self):
        self.assert_one_job([self.launch_here(1, *MPIEXEC, "-n", "3", SEND_TO_ALL)], 3)

    def test_the_example_starts_with_mpis_allgather(self):
        job = self.launch(4, os.environ["WITH_MPI"])
        self.assert_exits([job])
        self.assertEqual(job.output, "4 ranks passed on numbers that add up to 6\n")

    def test_pp_start_works_before_and_after_mpi_init(self):
        self.assert_one_job([self.launch(4, os.environ["BESIDE_MPI"])], 4)

    def test_abort_after_pp_start_with_ends_the_mpi_job_with_its_code(self):
        self.assert_exits([self.launch(4, os.environ["BESIDE_MPI"], "abort")], 7)

    def test_the_variables_of_a_job_that_has_ended_are_named(self):
        lines = self.hosts[0].run([*MPIRUN, "-n", "1", "env"]).stdout.splitlines()
        stale = dict(line.split("=", 1) for line in lines if line.startswith("PMIX_"))
        self.assert_fail([self.start([SEND_TO_ALL], stale, self.hosts[0])], "are left over")


class Mpich(UnderMpi, LabTest):
    launcher = MPIEXEC
    rank_variable = "PMI_RANK"
    timeout_message = "not every rank reached pp_start within 2s"

    def on_two_hosts(self, each):
        return ["-hosts", f"node1:{each},node2:{each}"]

    def test_a_second_program_on_a_ranks_socket_is_told_of_the_first(self):
        job = self.launch_here(2, "sh", "-c", '"$0" join && "$0" join', JOINER)
        self.assertNotEqual(job.finish(), 0)
        self.assertIn("an earlier program on this rank", job.errors)

    def test_a_program_beside_the_first_is_told_of_it_and_disturbs_nobody(self):
        script = '("$0" join wait join <"$1" | (read _; "$0" join; echo >&3; cat)) 3<>"$1"'
        script = f'set -- {self.lab.folder}/pipe$PMI_RANK; mkfifo "$1"; {script}'
        job = self.launch_here(2, "sh", "-c", script, JOINER)
        self.assert_one_job([job], 2)
        self.assertEqual(job.errors.count("is using this rank's PMI socket"), 2)


class MpichOnAPort(LabTest):
    """Only the way to the launcher differs, so these few tests cover the difference."""

    def setUp(self):
        super().setUp()
        self.hosts = self.lab.add_cluster(2, sshd=True)

    def launch(self, size, *command):
        return self.start([*MPIEXEC, "-pmi-port", "-n", str(size), "-hosts", "node1:2,node2:2",
                           *command], host=self.hosts[0])

    def test_jobs_of_one_rank_and_of_several_run(self):
        for size in 1, 4:
            self.assert_one_job([self.launch(size, JOINER, "cycle=3", "join")], size)

    def test_the_library_can_be_unloaded_and_loaded_again(self):
        self.assert_one_job([self.launch(2, *PLUGIN)], 2)

    def test_abort_ends_the_job_with_its_code_before_and_after_a_start(self):
        self.assert_exits([self.launch(4, JOINER, "join", "3:abort=7", "compute")], 7)
        script = '[ $PMI_ID = 1 ] && exec "$0" abort=7; exec "$0" compute'
        self.assert_exits([self.launch(2, "sh", "-c", script, JOINER)], 7)


def torchrun(rank, size, address, port=29500):
    return {"RANK": str(rank), "WORLD_SIZE": str(size), "MASTER_ADDR": address,
            "MASTER_PORT": str(port)}


class Torchrun(LabTest):
    def setUp(self):
        super().setUp()
        self.hosts = [self.lab.add_host(f"node{n}", f"10.1.0.{n}/16", f"fd00::{n}/64")
                      for n in (1, 2)]

    def launch(self, *arguments, address="node1", port=29500):
        return [self.start([SEND_TO_ALL, *arguments], torchrun(rank, 4, address, port),
                           self.hosts[rank // 2]) for rank in range(4)]

    def test_a_job_runs_though_the_store_has_the_master_port(self):
        self.hosts[0].start_sshd("Port=29500")
        for address in "node1", "10.1.0.1", "fd00::1":
            self.assert_one_job(self.launch(address=address))

    def test_rank_0_may_be_told_that_it_is_at_localhost(self):
        # As Kubernetes operators do. They set no LOCAL_WORLD_SIZE.
        for own_address in "localhost", "127.0.0.1", "0.0.0.0":
            ranks = [self.start([SEND_TO_ALL], torchrun(rank, 2, address), host) for rank,
                     (address, host) in enumerate(zip([own_address, "node1"], self.hosts))]
            self.assert_one_job(ranks)

    def test_a_timeout_names_the_variables_to_check(self):
        variables = {**torchrun(1, 2, "localhost"), "PP_BOOTSTRAP_TIMEOUT": "300ms"}
        self.assert_fail([self.start([JOINER, "join"], variables, self.hosts[1])], "MASTER_ADDR")

    def test_jobs_whose_ports_collide_stay_apart(self):
        self.variables = {"PP_PORT_RANGE": "15000-15007"}

        def start(rank, port):
            return self.start([JOINER, "join"], torchrun(rank, 2, "node1", port), self.hosts[rank])

        ports = 29500, 29501, 29502
        roots = [start(0, port) for port in ports]
        wait_until(lambda: self.hosts[0].run(["ss", "-Htl"]).stdout.count("\n") == 6, "the roots")
        for root, port in zip(roots, ports):
            pair = [root, start(1, port)]
            self.assert_one_job(pair)
            self.assertEqual(*(rank.output.split()[-1] for rank in pair))

    def test_abort_ends_every_rank(self):
        self.assert_exits(self.launch("abort", "7"), 7)

    def test_a_bad_rank_is_named(self):
        self.assert_fail([self.start([SEND_TO_ALL], torchrun(4, 4, "node1"), self.hosts[0])],
                         "RANK is '4', but must be a number from 0 to 3")

    def test_a_slurm_step_with_no_list_of_its_own_uses_the_jobs(self):
        for name in "SLURM_JOB_NODELIST", "SLURM_NODELIST":
            step = {"SLURM_NTASKS": "2", "SLURM_STEP_ID": "0", name: "node[1-2]"}
            with self.subTest(name=name):
                ranks = [self.start([SEND_TO_ALL], {**step, "SLURM_PROCID": str(rank)}, host)
                         for rank, host in enumerate(self.hosts)]
                self.assert_one_job(ranks)

    def test_incomplete_sets_of_variables_make_a_job_of_one(self):
        for env in ({"RANK": "3", "WORLD_SIZE": "4"}, {"PMIX_RANK": "3", "PMIX_NAMESPACE": "old"},
                    {"PMI_RANK": "3", "PMI_SIZE": "4", "PMI_FD": "1"},
                    {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_JOB_NODELIST": "node[1-2]"}):
            with self.subTest(env=env):
                self.assert_one_job([self.start([SEND_TO_ALL], env, self.hosts[0])])
