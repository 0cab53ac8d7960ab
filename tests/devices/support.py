"""Runs ppinfo and jobs on lab hosts."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from lab import Lab

BUILD = Path(os.environ["BUILD_DIR"])
PPINFO, PPRUN, PPPERF = (BUILD / "bin" / name for name in ("ppinfo", "pprun", "ppperf"))
TOPOLOGIES = BUILD / "tests/devices"

for name in list(os.environ):
    if name.startswith(("PP_", "FI_", "SLURM_", "HWLOC_")):
        del os.environ[name]


def by_name(entries, key="name"):
    return {entry[key]: entry for entry in entries}


class LabTest(unittest.TestCase):
    maxDiff = None

    @classmethod
    def make_hosts(cls, lab, count, rails):
        """Host N has ethR at 10.R+1.0.N, on a network of its own, and starts over `admin`."""
        hosts = [lab.add_host(f"node{n}") for n in range(1, count + 1)]
        for n, host in enumerate(hosts, 1):
            host.add_interface("admin", f"10.99.0.{n}/24", network="admin")
            for rail in range(rails):
                host.add_interface(f"eth{rail}", f"10.{rail + 1}.0.{n}/24", network=f"rail{rail}")
        return hosts

    def new_lab(self):
        return self.enterContext(Lab())

    def run_job(self, hosts, command, **variables):
        """One rank on each host, started by hand. Returns each one's result."""
        ranks = [host.popen(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            env={"PP_RANK": str(rank), "PP_SIZE": str(len(hosts)),
                                 "PP_ROOT": "10.99.0.1:4000", "PP_SECRET": "for the lab alone",
                                 "PP_DISABLE_VERBS": "on", **variables})
                 for rank, host in enumerate(hosts)]
        outputs = [rank.communicate(timeout=120) for rank in ranks]
        return [subprocess.CompletedProcess(command, rank.returncode, *output)
                for rank, output in zip(ranks, outputs)]

    def report(self, host, **variables):
        result = host.run([PPINFO, "--json"], env=variables)
        self.assertEqual(result.stderr, "")
        return json.loads(result.stdout)
