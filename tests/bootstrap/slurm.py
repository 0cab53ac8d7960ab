"""A real Slurm in the lab: munged on every host, slurmctld on the first, slurmd on each."""

import os
import subprocess

from lab import wait_until

CONFIG = """\
ClusterName=lab
SlurmctldHost={controller}
AuthType=auth/munge
CredType=cred/munge
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
TmpFS=/run
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={nodes} CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(lab, hosts):
    """Afterwards sbatch, salloc and srun work on every host."""
    key, config = lab.folder / "munge.key", lab.folder / "slurm.conf"
    key.touch(0o600)
    key.write_bytes(os.urandom(64))
    config.write_text(CONFIG.format(controller=hosts[0].name,
                                    nodes=",".join(host.name for host in hosts)))
    # No plugin here uses cgroups. Left to detect their version, slurmd would insist on a mount.
    config.with_name("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    lab.variables["SLURM_CONF"] = str(config)

    def start_daemon(host, *command):
        with open(host.folder / f"{command[0]}.log", "w") as log:
            host.popen(command, stdout=log, stderr=subprocess.STDOUT)

    for host in hosts:
        host.run(["mkdir", "/run/munge", "/run/slurm-state", "/run/slurm-spool"])
        start_daemon(host, "munged", "--foreground", "--force", f"--key-file={key}",
                     "--seed-file=/run/munge/seed")
    for host in hosts:
        wait_until(lambda: host.run(["munge", "-n"], check=False).returncode == 0, "munged")
    start_daemon(hosts[0], "slurmctld", "-D")
    wait_until(lambda: ":6817" in hosts[0].run(["ss", "-Htln"]).stdout, "slurmctld")
    for host in hosts:
        start_daemon(host, "slurmd", "-D")
    wait_until(lambda: hosts[0].run(["sinfo", "-h", "-o", "%t %D"], check=False).stdout
               == f"idle {len(hosts)}\n", "every slurmd", timeout=60)
