"""With no list of hosts, pprun takes the allocation of the scheduler that it runs under."""

import os

from bootstrap.slurm import start_slurm

from .cluster import LabTest
from .support import HOST, PPRUN, PprunTest, lines, sh

HETEROGENEOUS = {
    "SLURM_HET_SIZE": "2", "SLURM_JOB_ID": "7",
    "SLURM_JOB_NODELIST": "z", "SLURM_TASKS_PER_NODE": "1",
    "SLURM_JOB_ID_HET_GROUP_0": "7", "SLURM_JOB_ID_HET_GROUP_1": "8",
    "SLURM_JOB_NODELIST_HET_GROUP_0": "z", "SLURM_TASKS_PER_NODE_HET_GROUP_0": "1",
    "SLURM_JOB_NODELIST_HET_GROUP_1": "n[2-3]", "SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1": "2(x2)",
}

# Answers as flux-getattr(1), flux-resource(1), flux-job(1) and flux-R(1) do.
FLUX = """#!/bin/sh
case "$*" in
"getattr hostlist") echo 'n[08-10],x' ;;
"getattr security.owner") echo $OWNER ;;
"resource list -n -s up -o {rlist}") printenv RESOURCES ;;
"job info f123 R") echo 'rank1/core[2-3]' ;;
"R decode --short") grep . ;;
*) exit 1 ;;
esac
"""


class VariablesTest(PprunTest):
    def test_a_slurm_allocation_needs_no_host_list(self):
        slurm = {"SLURM_JOB_NODELIST": "h-[008-009,20],x", "SLURM_JOB_CPUS_PER_NODE": "8(x4)"}
        self.assertEqual(self.placed(env=slurm), "h-008*8 h-009*8 h-20*8 x*8")
        slurm["SLURM_TASKS_PER_NODE"] = "2(x3),1"
        self.assertEqual(self.placed(env=slurm), "h-008*2 h-009*2 h-20*2 x*1")
        self.assertEqual(self.placed("-n", "3", env=slurm), "h-008*2 h-009*1")
        self.assertEqual(self.placed("-H", "other", env=slurm), "other*1")

    def test_a_pbs_allocation_needs_no_host_list(self):
        pbs = {"PBS_NODEFILE": str(self.write("nodes", "a\na\nb\nb\n"))}
        self.assertEqual(self.placed(env=pbs), "a*2 b*2")

    def test_an_allocation_that_makes_no_sense_is_named(self):
        for env, cause in [
            ({"SLURM_JOB_NODELIST": "a[1-"}, "SLURM_JOB_NODELIST"),
            ({"SLURM_JOB_NODELIST": "a,b", "SLURM_TASKS_PER_NODE": "2(x3)"}, "is for 3 hosts"),
            ({**HETEROGENEOUS, "SLURM_HET_SIZE": "3"}, "SLURM_JOB_NODELIST_HET_GROUP_2 is not set"),
            ({"LSB_MCPU_HOSTS": "a 2 b"}, "LSB_MCPU_HOSTS: a host's slots must be a number"),
            ({"LSB_HOSTS": "a -v"}, "LSB_HOSTS: '-v' is not a host name"),
            ({"PE_HOSTFILE": "absent"}, "PE_HOSTFILE: cannot read"),
            ({"PBS_NODEFILE": "absent"}, "PBS_NODEFILE: cannot read"),
        ]:
            self.assertIn(cause, self.error("--dry-run", "true", env=env))

    def test_a_heterogeneous_slurm_job_gives_its_components_in_order(self):
        self.assertEqual(self.placed(env=HETEROGENEOUS), "z*1 n2*2 n3*2")

    def test_a_job_that_a_heterogeneous_job_submitted_ignores_the_inherited_components(self):
        inner = {**HETEROGENEOUS, "SLURM_JOB_ID": "9", "SLURM_JOB_NODELIST": "y"}
        self.assertEqual(self.placed(env=inner), "y*1")

    def test_an_lsf_allocation_is_read_from_any_of_its_variables(self):
        for name, value in [("LSB_MCPU_HOSTS", "a 2 b 1 a 1 "), ("LSB_HOSTS", "a a b a"),
                            ("LSB_DJOB_HOSTFILE", str(self.write("hosts", "a\na\nb\na\n")))]:
            self.assertEqual(self.placed(env={name: value}), "a*3 b*1")

    def test_a_grid_engine_allocation_needs_no_host_list(self):
        file = self.write("pe_hostfile", "a.x 2 all.q@a.x UNDEFINED\nb.x 1 all.q@b.x 0,0\n")
        self.assertEqual(self.placed(env={"PE_HOSTFILE": str(file)}), "a.x*2 b.x*1")

    def test_where_a_scheduler_counts_cpus_a_slot_has_the_cpus_of_one_rank(self):
        file = str(self.write("hosts", "a 4\nb 3\nc 5\na 4\n"))
        slurm = {"SLURM_JOB_NODELIST": "a,b,c", "SLURM_JOB_CPUS_PER_NODE": "8,3,5"}
        for env, placement in [({"LSB_MCPU_HOSTS": "a 8 b 3 c 5"}, "a*2 c*1"),
                               ({"PE_HOSTFILE": file}, "a*2 c*1"),
                               (slurm, "a*2 c*1"),
                               ({**slurm, "SLURM_TASKS_PER_NODE": "1,3,5"}, "a*1 c*1"),
                               ({"PBS_NODEFILE": file}, "a*8 b*3 c*5")]:
            self.assertEqual(self.placed("--cpus-per-rank", "4", env=env), placement)
        for env in slurm, {"PE_HOSTFILE": file}:
            self.assertIn("no host of the allocation has the 9 CPUs",
                          self.error("--dry-run", "--cpus-per-rank", "9", "true", env=env))


class FluxTest(PprunTest):
    def setUp(self):
        super().setUp()
        self.write("flux", FLUX, 0o755)
        self.env = {"PATH": f"{self.folder}:/usr/bin:/bin", "FLUX_URI": "local:///none",
                    "OWNER": str(os.getuid())}
        self.batch = {**self.env, "RESOURCES": "rank[0,3]/core[0-1,4],gpu[0-1] rank1/core0"}

    def test_a_batch_script_gets_the_cores_of_the_hosts_that_are_up(self):
        self.assertEqual(self.placed(env=self.batch), "n08*3 n09*1 x*3")
        self.assertEqual(self.placed("--cpus-per-rank", "2", env=self.batch), "n08*1 x*1")

    def test_an_instance_inside_another_schedulers_allocation_comes_first(self):
        self.assertEqual(self.placed(env={**self.batch, "LSB_HOSTS": "a"}), "n08*3 n09*1 x*3")

    def test_a_task_gets_only_its_jobs_part_of_the_instance(self):
        self.assertEqual(self.placed(env={**self.batch, "FLUX_JOB_ID": "f123"}), "n09*2")
        self.assertIn("flux job info", self.error("--dry-run", "true",
                                                  env={**self.batch, "FLUX_JOB_ID": "f9"}))

    def test_the_system_instance_is_no_allocation(self):
        self.assertEqual(self.placed(env={**self.batch, "OWNER": str(os.getuid() + 1)}),
                         f"{HOST}*1")

    def test_without_a_list_of_cores_the_hosts_are_taken_with_a_warning(self):
        for env in self.env, {**self.env, "RESOURCES": "rank4/core0"}:
            result = self.pprun("--dry-run", "true", env=env)
            self.assertEqual(result.stdout, b"0 n08\n1 n09\n2 n10\n3 x\n")
            self.assertIn(b"without their numbers of cores", result.stderr)

    def test_a_flux_that_cannot_be_asked_is_named(self):
        self.write("flux", "#!/bin/sh\necho Unable to connect >&2; exit 1", 0o755)
        self.assertRegex(self.error("--dry-run", "true", env=self.batch),
                         "^Unable to connect\npprun: FLUX_URI: .*give the hosts with -H")


class RealSlurmTest(LabTest):
    """It is slow, because Slurm starts a heterogeneous job only when it next backfills."""

    def test_the_batch_script_of_a_heterogeneous_job_launches_on_every_component(self):
        nodes = self.lab.add_cluster(3, sshd=True)
        start_slurm(self.lab, nodes)
        script = self.write("job", f'#!/bin/sh\nexec {PPRUN} "$@"\n')
        nodes[0].run(["sbatch", "--wait", "--output=output", "-w", "node3", "-n1", ":",
                      "-w", "node[1-2]", "--ntasks-per-node=2", script,
                      *sh("echo $PP_RANK $(hostname)")], cwd=self.folder, timeout=180)
        self.assertEqual(lines((self.folder / "output").read_bytes()),
                         ["0 node3", "1 node1", "2 node1", "3 node2", "4 node2"])
