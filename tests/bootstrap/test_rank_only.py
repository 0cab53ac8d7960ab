"""Ranks that a launcher started together never become separate jobs of one in silence."""

import socket

from .support import JOINER, JobTest

# The variables of rank 1 of 2, and the remedy that the message must give.
UNUSABLE = [
    ({"PALS_RANKID": "1"}, "Cray PALS .*PALS_PMI=pmix.*PP_ROOT.*PP_SIZE to the number"),
    ({"PALS_RANKID": "1", "PMI_RANK": "1", "PMI_SIZE": "2"}, "Cray PALS .*PALS_PMI=pmix.*PP_ROOT"),
    ({"ALPS_APP_PE": "1"}, "Cray ALPS .*PP_ROOT"),
    ({"JSM_NAMESPACE_RANK": "1", "JSM_NAMESPACE_SIZE": "2"}, "jsrun .*PP_ROOT"),
    ({"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}, "Open MPI .*PMIX_"),
    ({"MV2_COMM_WORLD_RANK": "1", "MV2_COMM_WORLD_SIZE": "2"}, "MVAPICH .*hydra"),
    ({"FLUX_TASK_RANK": "1", "FLUX_JOB_SIZE": "2"}, "Flux .*pmi=simple"),
]
INCOMPLETE = [
    ({"PMI_RANK": "0", "PMI_SIZE": "2"}, "PMI_FD"),
    ({"PMIX_RANK": "1", "PMIX_NAMESPACE": "job"}, "PMIX_"),
    ({"RANK": "0", "WORLD_SIZE": "2"}, "MASTER_ADDR"),
    ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}, "SLURM_"),
    ({"PALS_RANKID": "0"}, "PALS_PMI=pmix"),
]


class RankOnly(JobTest):
    def join(self, variables):
        return self.start([JOINER, "join"], variables)

    def test_a_launcher_that_cannot_be_used_is_named_with_its_remedy(self):
        for variables, message in UNUSABLE:
            with self.subTest(variables=variables):
                self.assert_fail([self.join(variables)], message)

    def test_incomplete_variables_give_a_job_of_one_and_a_warning(self):
        for variables, remedy in INCOMPLETE:
            with self.subTest(variables=variables):
                rank = self.join(variables)
                self.assert_one_job([rank])
                self.assertRegex(rank.errors, f"{remedy}.*so this is a job of one")

    def test_a_process_that_is_meant_to_be_alone_gets_no_warning(self):
        for variables in ({"PALS_RANKID": "1", "PP_SIZE": "1"},
                          {"FLUX_TASK_RANK": "0", "FLUX_JOB_SIZE": "1"},
                          {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_JOB_NODELIST": "a,b"}):
            with self.subTest(variables=variables):
                rank = self.join(variables)
                self.assert_one_job([rank])
                self.assertEqual(rank.errors, "")

    def test_with_a_root_the_ranks_form_one_job(self):
        for name, size in ("PALS_RANKID", "PP_SIZE"), ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"):
            with self.subTest(name=name):
                root = self.new_root()
                self.assert_one_job([self.join({name: str(rank), size: "3", "PP_ROOT": root})
                                     for rank in range(3)])

    def test_inside_a_slurm_step_the_inner_launcher_is_named(self):
        step = {"SLURM_PROCID": "0", "SLURM_NTASKS": "1", "SLURM_STEP_ID": "0",
                "SLURM_STEP_NODELIST": "localhost"}
        script = 'FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2 "$0" join; exit $?'
        self.assert_fail([self.start(["sh", "-c", script, JOINER], step)], "Flux")

    def test_a_pmi_port_that_is_left_over_is_named(self):
        variables = {"PMI_PORT": self.new_root(), "PMI_ID": "1"}
        self.assert_fail([self.join(variables)], "PMI_PORT.*left over")

    def test_a_pmi_port_that_gives_an_impossible_rank_is_refused(self):
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        rank = self.join({"PMI_PORT": f"127.0.0.1:{server.getsockname()[1]}", "PMI_ID": "1"})
        connection = self.enterContext(server.accept()[0])
        connection.sendall(b"cmd=initack\ncmd=set size=2\ncmd=set rank=2\ncmd=set debug=0\n")
        self.assert_fail([rank], "the launcher's PMI answered")
