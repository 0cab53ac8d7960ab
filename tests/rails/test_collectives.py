"""How many bytes a group's allreduce puts on the network."""

from .support import MIB, RailsTest


class Layout(RailsTest):
    def test_large_allreduce_crosses_the_network_once_for_each_host(self):
        a, b, c = self.add_hosts(1, count=3)
        for ranks in [a, b, a, b, a, b, a, b], [a, b, c, c, a, a, b]:
            hosts = set(ranks)
            before = {host: host.bytes_sent()["eth0"] for host in hosts}
            outcome = self.move(ranks, f"allreduce={16 * MIB}", "show=provider:4", provider="auto")
            self.assertEqual(outcome.shown[0]["provider:4"], "shm")
            # A ring with one member for each host sends this much from each.
            least = 2 * (len(hosts) - 1) / len(hosts) * 16 * 2**20
            for host in hosts:
                self.assertAlmostEqual((host.bytes_sent()["eth0"] - before[host]) / least, 1.05,
                                       delta=0.05)
