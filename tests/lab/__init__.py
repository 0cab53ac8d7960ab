"""A cluster on one machine: hosts made of namespaces, joined by veth. It needs root.

    with Lab() as lab:
        a, b = lab.add_cluster(2, sshd=True)        # node1 and node2, on 10.1.0.0/16
        c = lab.add_host("c.example", "fd00::3/64")
        c.add_interface("docker0", "172.17.0.1/16", network=None)
        b.nft("table inet t { chain c { type filter hook input priority 0; tcp dport 80 drop; }; }")
        print(a.run(["ssh", "node2", "hostname"]).stdout)

Each host has its own name, network, process ids, boot id, /etc/hosts, /run and /dev/shm. All else
is shared, as if by NFS, and so are the users' home folders, which are the lab's own. No packet
can leave the lab. When the test ends, however it ends, so does everything that ran in it.

Put the folder above this one on PYTHONPATH to import it.
"""

from .host import Host, Process, wait_until
from .lab import USER, Lab, require_root

__all__ = ["Host", "Lab", "Process", "USER", "require_root", "wait_until"]
