"""A process that does not belong to the job is refused, and the job still starts."""

import contextlib
import socket
import struct
import threading

from lab import wait_until

from .support import JOINER, TIMEOUT, JobTest, by_hand

HELLO, CHALLENGE, PROOF, WELCOME, WRONG_LISTENER, REFUSAL = range(0x70726170, 0x70726176)


def message(kind, body):
    return struct.pack("<II", kind, len(body)) + body


def read_message(connection):
    kind, size = struct.unpack("<II", connection.recv(8, socket.MSG_WAITALL))
    return kind, connection.recv(size, socket.MSG_WAITALL) if size else b""


class AtTheRoot(JobTest):
    """Rank 0 of 3 is waiting. Each test ends with the others joining it."""

    def setUp(self):
        super().setUp()
        self.port = self.reserve_port()
        self.root = f"127.0.0.1:{self.port}"
        self.ranks = [self.join(0)]
        wait_until(self.is_listening, "rank 0 to listen")

    def join(self, rank, size=3, secret="right"):
        return self.start([JOINER, "join"], by_hand(rank, size, self.root, PP_SECRET=secret))

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def connect(self):
        return self.enterContext(socket.create_connection(("127.0.0.1", self.port), TIMEOUT))

    def assert_job_starts(self):
        self.assert_one_job(self.ranks + [self.join(rank) for rank in range(len(self.ranks), 3)])

    def test_wrong_secret(self):
        self.assert_fail([self.join(1, secret="wrong")],
                         f"rank 0 at {self.root} turned this process away: its secret .* PP_SECRET")
        self.assert_job_starts()

    def test_another_size(self):
        self.assert_fail([self.join(1, size=4)], "size 4, but this job's size is 3")
        self.assert_job_starts()

    def test_duplicate_rank(self):
        twins = [self.join(1), self.join(1)]
        wait_until(lambda: any(twin.process.poll() for twin in twins), "one to be turned away")
        twins.sort(key=lambda twin: twin.process.returncode is None)
        self.assert_fail(twins[:1], "duplicate: rank 1 has joined already")
        self.ranks.append(twins[1])
        self.assert_job_starts()

    def test_duplicate_rank_0(self):
        self.assert_fail([self.join(0)], f"cannot listen at {self.root}.*duplicate")
        self.assert_job_starts()

    def test_another_wire_version(self):
        connection = self.connect()
        connection.sendall(message(HELLO, struct.pack("<I", 999) + bytes(60)))
        kind, reason = read_message(connection)
        self.assertEqual(kind, REFUSAL)
        self.assertIn(b"wire version 999", reason)
        self.assert_job_starts()

    def test_a_recorded_handshake_is_refused(self):
        relay = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        relay.settimeout(TIMEOUT)
        self.start([JOINER, "join"],
                   by_hand(1, 3, f"127.0.0.1:{relay.getsockname()[1]}", PP_SECRET="right"))
        rank, root = self.enterContext(relay.accept()[0]), self.connect()
        hello = message(*read_message(rank))
        root.sendall(hello)
        rank.sendall(message(*read_message(root)))
        proof = message(*read_message(rank))
        root.sendall(proof)
        self.assertEqual(read_message(root)[0], WELCOME)

        replay = self.connect()
        replay.sendall(hello)
        self.assertEqual(read_message(replay)[0], CHALLENGE)
        replay.sendall(proof)
        self.assertEqual(read_message(replay)[0], REFUSAL)
        self.assert_job_starts()

    def test_http_and_junk_get_no_answer(self):
        for junk in (b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", bytes(8), b"\xff" * 5000,
                     message(HELLO, b""), message(PROOF, bytes(16))):
            connection = self.connect()
            connection.sendall(junk)
            with contextlib.suppress(ConnectionResetError):
                self.assertEqual(connection.recv(100), b"")
        self.assert_job_starts()

    def test_port_scan(self):
        for _ in range(100):
            with self.connect() as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.assert_job_starts()

    def test_connections_that_stay_silent_or_stop_midway(self):
        # They stay open until the test ends, so a root that waited for one would never start.
        for number in range(400):
            self.connect().sendall(message(HELLO, bytes(32))[:number % 2 * 11])
        self.assert_job_starts()


class WrongListeners(JobTest):
    def serve(self, behave):
        """Starts a listener that is not a root, and returns where it is."""
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))

        def accept_all():
            with contextlib.suppress(OSError):
                while True:
                    with listener.accept()[0] as connection:
                        with contextlib.suppress(OSError, struct.error):
                            behave(connection)

        thread = threading.Thread(target=accept_all)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(listener.shutdown, socket.SHUT_RD)
        return f"127.0.0.1:{listener.getsockname()[1]}"

    def test_a_listener_that_cannot_prove_the_secret_is_not_trusted_and_does_not_learn_it(self):
        heard = []

        def pretend(connection):
            for answer in message(CHALLENGE, bytes(16)), message(WELCOME, bytes(20)), b"":
                heard.append(read_message(connection))
                connection.sendall(answer)

        ranks = self.start_job(2, "join", root=self.serve(pretend), ranks=[1],
                               PP_SECRET="open sesame", PP_BOOTSTRAP_TIMEOUT="1s")
        self.assert_fail(ranks, "rank 0 did not answer")
        self.assertEqual({kind for kind, _ in heard}, {HELLO, PROOF})
        self.assertFalse([body for _, body in heard if b"sesame" in body])

    def test_a_refusal_is_passed_on_without_its_control_characters(self):
        def refuse(connection):
            read_message(connection)
            connection.sendall(message(REFUSAL, b"it has wire version 1\x1b[2J"))

        ranks = self.start_job(2, "join", root=self.serve(refuse), ranks=[1])
        self.assert_fail(ranks, r"turned this process away: it has wire version 1\?\[2J")

    def test_the_root_is_found_behind_other_services(self):
        talkative = self.serve(lambda connection: connection.sendall(b"SSH-2.0-OpenSSH\r\n"))
        silent = self.serve(lambda connection: connection.recv(1000, socket.MSG_WAITALL))
        root = f"{talkative},{silent},{self.new_root()}"
        self.assert_one_job(self.start_job(3, "join", root=root))

    def test_the_roots_timeout_mentions_who_was_turned_away(self):
        root = self.new_root()
        ranks = [self.start([JOINER, "join"], by_hand(rank, 2, root, PP_SECRET=str(rank),
                                                      PP_BOOTSTRAP_TIMEOUT="3s"))
                 for rank in (1, 0)]
        self.assert_fail(ranks[1:], "rank 1 did not reach .* was turned away: its secret")

    def test_a_duplicate_that_comes_after_the_start_is_told_what_may_have_happened(self):
        root = self.new_root()
        ranks = self.start_job(2, "join", "wait", "gather=8", root=root)
        for rank in ranks:
            rank.expect("waiting")
        late = self.start_job(2, "join", root=root, ranks=[1], PP_BOOTSTRAP_TIMEOUT="1s")
        self.assert_fail(late, "may have started without this process: look for a duplicate rank")
        for rank in ranks:
            rank.tell()
        self.assert_one_job(ranks)
