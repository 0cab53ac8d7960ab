"""A base for tests whose jobs run over ssh, on hosts of the lab."""

from lab import Lab

from .support import PprunTest


class LabTest(PprunTest):
    """Starts with an empty lab."""

    def setUp(self):
        self.lab = self.enterContext(Lab())
        super().setUp()

    def job_processes(self):
        return [process for host in self.lab.hosts for process in host.processes()
                if not process.name.startswith("sshd")]


class ClusterTest(LabTest):
    """pprun starts on a login host, with one slot on node1 and three on node2."""

    options = ["-H", "node1:1,node2:3"]

    def setUp(self):
        super().setUp()
        self.nodes = self.lab.add_cluster(2, sshd=True)
        self.login = self.lab.add_host("login", "10.1.9.9/16")
