"""Hundreds of ranks on 16 hosts. It prints the times, and checks what does not depend on them."""

import time

from .support import SEND_TO_ALL, JOINER, PPRUN, LabTest, file_limit

HOSTS = 16
# The bootstrap keeps its segments small, whatever the MTU. This includes the headers.
FULL_PACKET = 1200 + 40


class ScaleTest(LabTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.lab.add_cluster(HOSTS)

    def messages_sent(self):
        """TCP segments with new data, over all hosts, less those that only long messages add."""
        total = 0
        for host in self.hosts:
            with open(f"/proc/{host.pid}/net/netstat") as table:
                rows = [line.split() for line in table]
            counts = {name: value for names, values in zip(rows[::2], rows[1::2])
                      for name, value in zip(names, values)}
            total += int(counts["TCPOrigDataSent"]) - int(counts["OutOctets"]) // FULL_PACKET
        return total

    def run_by_hand(self, size, *command):
        """Returns the messages that it took."""
        script = (f'pids=; for rank in $(seq $FIRST {HOSTS} $((PP_SIZE - 1))); do '
                  'PP_RANK=$rank "$@" & pids="$pids $!"; done; '
                  'for pid in $pids; do wait $pid || exit; done')
        messages, began = self.messages_sent(), time.monotonic()
        shells = [self.start(["sh", "-c", script, "sh", *command],
                             {"FIRST": str(first), "PP_SIZE": str(size), "PP_ROOT": "node1:5000"},
                             host)
                  for first, host in enumerate(self.hosts)]
        self.assert_one_job(shells, size)
        seconds, messages = time.monotonic() - began, self.messages_sent() - messages
        print(f"{size} ranks: {seconds:.2f} s, about {messages} messages", flush=True)
        return messages


class Sockets(ScaleTest):
    def test_no_process_holds_a_socket_for_every_rank(self):
        self.run_by_hand(250, *file_limit(48, 48), JOINER, "join")


class OpenFiles(LabTest):
    """Every rank sends to every other, over more links than the limit has room for."""

    def greet_all(self, provider, limit):
        host = self.lab.add_host(provider)
        return self.start([PPRUN, "-n", "16", "--provider", provider, *limit, SEND_TO_ALL],
                          host=host)

    def test_the_soft_limit_is_raised_for_links(self):
        for provider in "shm", "tcp":
            with self.subTest(provider=provider):
                self.assert_one_job([self.greet_all(provider, file_limit(16))], 16)

    def test_a_hard_limit_too_low_for_links_is_named(self):
        self.variables = {"PP_CONNECT_TIMEOUT": "3s"}
        for provider in "shm", "tcp":
            with self.subTest(provider=provider):
                # The first to fail may be a rank that was turned away, and knows no number.
                self.assert_fail([self.greet_all(provider, file_limit(28, 28))],
                                 r"the hard limit \(RLIMIT_NOFILE\) is 28|"
                                 r"too many open files; raise its hard limit \(RLIMIT_NOFILE\)")


class WholeJobs(ScaleTest):
    def test_a_whole_jobs_messages_grow_about_linearly(self):
        small, large = (self.run_by_hand(size, *file_limit(128, 128), SEND_TO_ALL, "next")
                        for size in (25, 250))
        self.assertLess(large, 1.4 * 10 * small)

    def test_pprun_starts_256_ranks_that_send_to_a_neighbour(self):
        for host in self.hosts:
            host.start_sshd()
        slots = ",".join(f"{host.name}:16" for host in self.hosts)
        began = time.monotonic()
        job = self.start([PPRUN, "-H", slots, SEND_TO_ALL, "next"], host=self.hosts[0])
        self.assert_one_job([job], 256)
        print(f"256 ranks by pprun: {time.monotonic() - began:.2f} s", flush=True)
