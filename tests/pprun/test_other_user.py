"""pprun runs as root, as in a container, and its ranks change to another user."""

import ctypes
import os
import shutil
import socket
import subprocess
from pathlib import Path

from lab import require_root

from .support import HOST, PprunTest, lines, sh

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SYS_PIDFD_GETFD = 438


class OtherUserTest(PprunTest):
    def setUp(self):
        require_root()
        super().setUp()
        # The build tree may be closed to other users.
        self.folder.chmod(0o755)
        self.meet = shutil.copy(os.environ["MEET_WITHOUT_RPATH"], self.folder)
        for library in Path(os.environ["LIBRARY_FOLDER"]).glob("libparcelport.so*"):
            shutil.copy(library, self.folder)
        self.options = ["-n2", "-x", f"LD_LIBRARY_PATH={self.folder}"]

    def test_the_ranks_start_and_can_start_again(self):
        for options in [], ["-x", "PP_PORT_RANGE=21400-21499"]:
            output = self.output(*options, *AS_NOBODY, *sh('"$0" && "$0"'), self.meet)
            self.assertEqual(lines(output), ["0 self shm"] * 2 + ["1 shm self"] * 2)

    def test_rank_0s_port_stays_reserved(self):
        job = self.start(*AS_NOBODY, *sh('"$0" >/dev/null; echo $PP_ROOT; exec sleep 1000'),
                         self.meet)
        address, port = self.read_until(job.stdout, b"\n", 2).split()[0].decode().split(":")
        with socket.socket() as other, self.assertRaises(OSError):
            other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            other.bind((address, int(port)))

    def copy_sockets(self, pid):
        """Holds a copy of each socket of a process, as its child does between fork and exec."""
        process = os.pidfd_open(pid)
        self.addCleanup(os.close, process)
        sockets = [int(link.name) for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_socket()]
        self.assertTrue(sockets)
        for fd in sockets:
            copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, fd, 0)
            self.assertGreaterEqual(copy, 0)
            self.addCleanup(os.close, copy)

    def test_a_pprun_that_may_not_chown_shares_the_port(self):
        script = '[ $PP_RANK = 0 ] && echo $PPID && read line; exec "$0"'
        for options in [], ["-x", "PP_PORT_RANGE=21400-21499"]:
            job = self.start(*options, *AS_NOBODY, *sh(script), self.meet, stdin=subprocess.PIPE,
                             through=["setpriv", "--bounding-set=-chown"])
            self.copy_sockets(int(self.read_until(job.stdout, b"\n")))
            result = self.finish(job, input=b"\n")
            self.assertEqual(lines(result.stdout), ["0 self shm", "1 shm self"])

    def test_pp_abort_reaches_pprun(self):
        self.assertIn(f"rank 1 on {HOST} called pp_abort with code 42",
                      self.error("--keep-going", *AS_NOBODY, self.meet, "42", status=42))

    def test_a_rank_in_pp_start_hears_of_a_failure_under_keep_going(self):
        script = '[ $PP_RANK = 1 ] && exit 3; exec "$0"'
        self.assertIn("the job cannot start: rank 1",
                      self.error("--keep-going", *AS_NOBODY, *sh(script), self.meet, status=3))

    def test_the_ranks_can_open_their_streams_by_name(self):
        output = self.output(*AS_NOBODY, *sh("cat /dev/stdin >/dev/stdout"), input=b"in\n")
        self.assertEqual(output, b"in\n")

    def test_the_ranks_die_with_pprun(self):
        job = self.start(*AS_NOBODY, *sh("trap '' TERM; echo ready; exec sleep 1000"))
        self.read_until(job.stdout, b"ready\n", 2)
        job.kill()
        self.assert_all_gone_soon()
