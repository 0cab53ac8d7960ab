"""What a rank starts with: arguments, variables, directory, CPUs, limits and signals."""

import ast
import os
import socket
import sys
import unittest

from .cluster import ClusterTest
from .support import HOST, PPRUN, PprunTest, lines, python, sh

AWKWARD = [b"", b" ", b"a  b", b"'", b'"', b"$HOME", b"`id`", b"$(id)", b"a\nb\n", b"\\", b"*",
           b";", b"!", b"-n", b"%s", b"\xff\xfe", b"\n~.", b"", b"x" * 100_000]


class SurroundingsTest(PprunTest):
    def each_rank(self, expression, *options, arguments=(), **more):
        output = self.output("-n", "2", *options, *python(f"print(ascii({expression}))"),
                             *arguments, **more)
        answers = [ast.literal_eval(line) for line in lines(output)]
        self.assertEqual(answers, answers[:1] * 2)
        return answers[0]

    def test_arguments_arrive_byte_for_byte(self):
        self.assertEqual(self.each_rank("[*map(os.fsencode, sys.argv[1:])]", arguments=AWKWARD),
                         AWKWARD)

    def test_variables_arrive_byte_for_byte(self):
        value = b"=".join(AWKWARD)
        names = [b"GIVEN", b"PASSED", b"PP_ANY", b"FI_ANY"]
        seen = self.each_rank(f"[os.environb[name] for name in {names + [b'EMPTY']}]",
                              "-x", b"GIVEN=" + value, "-x", "PASSED", "-x", "EMPTY=",
                              env={name.decode(): os.fsdecode(value) for name in names[1:]})
        self.assertEqual(seen, [value] * 4 + [b""])

    def test_the_working_directory_arrives_byte_for_byte(self):
        folder = self.folder / os.fsdecode(b"it's \"$HOME\"\n\xff `id` ")
        folder.mkdir()
        self.assertEqual(self.each_rank("[os.getcwd(), os.environ['PWD']]", cwd=folder),
                         [str(folder)] * 2)

    def test_options_beat_the_environment(self):
        self.assertEqual(self.each_rank("[os.environ['PP_PROVIDER'], os.environ['PP_LOG']]",
                                        "--provider", "shm,tcp", "-x", "PP_LOG=info",
                                        env={"PP_PROVIDER": "shm", "PP_LOG": "off"}),
                         ["shm,tcp", "info"])

    def test_an_outer_job_misleads_nothing(self):
        outer = {"PP_RANK": "7", "PP_SIZE": "8", "PP_LOCAL_RANK": "7", "PP_ROOT": "outer:1",
                 "PP_SECRET": "outer", "PP_LAUNCH_SOCKET": "outer", "PP_LAUNCH_MORE": "outer"}
        seen = lines(self.output("-n", "2", *sh("env | grep ^PP_"), env=outer))
        self.assertEqual([line for line in seen if "outer" in line or line.endswith("RANK=7")], [])
        self.assertEqual(seen.count("PP_SIZE=2"), 2)

    def test_the_ranks_share_a_secret_that_is_new_for_each_job(self):
        first, second = (self.each_rank("os.environ['PP_SECRET']") for _ in range(2))
        self.assertRegex(first, "^[0-9a-f]{64}$")
        self.assertNotEqual(first, second)

    def test_no_signal_is_blocked_or_ignored(self):
        output = self.output("-n", "2", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status",
                             through=["env", "--ignore-signal", "--block-signal"])
        # glibc lets no program touch signals 32 and 33.
        self.assertEqual([int(line.split()[1], 16) & ~(3 << 31) for line in lines(output)], [0] * 4)

    def test_a_program_is_sought_in_the_ranks_path_then_here_then_beside_pprun(self):
        (self.folder / "bin").mkdir()
        self.write("tool", "#!/bin/sh\necho here", 0o755)
        self.write("bin/tool", "echo path", 0o755)
        self.assertEqual(self.output("-n1", "-x", f"PATH={self.folder}/bin", "tool"), b"path\n")
        self.assertEqual(self.output("-n1", "tool"), b"here\n")
        self.assertIn(b"parcelport", self.output("-n1", "-x", "PATH=/none", "pprun", "--version"))

    def test_if_one_program_cannot_run_no_rank_starts(self):
        self.write("data", "")
        for program, status, cause in [("absent", 127, "cannot find 'absent' in PATH"),
                                       ("./absent", 127, "No such file"),
                                       ("./data", 126, "Permission denied"),
                                       ("/", 126, "Is a directory")]:
            said = self.error("-n1", "touch", "ran", ":", "-n3", program, status=status)
            self.assertRegex(said, f"^pprun: on [^ ]+, .*{cause}.*\n$")
        self.assertFalse((self.folder / "ran").exists())


class SurroundingsOverSshTest(ClusterTest, SurroundingsTest):
    pass


class OneHostTest(PprunTest):
    def test_each_rank_knows_its_place(self):
        self.assertEqual(lines(self.output("-n3", *sh("echo $PP_RANK $PP_LOCAL_RANK $PP_SIZE"))),
                         ["0 0 3", "1 1 3", "2 2 3"])

    def test_a_variable_that_is_not_set_gets_a_warning(self):
        self.assertIn("-x UNSET passes nothing on", self.error("-x", "UNSET", "true", status=0))

    def test_the_shells_process_substitution_reaches_a_rank(self):
        self.assertEqual(self.output("cat", through=["bash", "-c", '"$0" "$@" <(echo piped)']),
                         b"piped\n")

    def test_a_rank_can_be_pprun(self):
        output = self.output("-n2", PPRUN, "-n3", *sh("echo $PP_RANK/$PP_SIZE"))
        self.assertEqual(lines(output), sorted(["0/3", "1/3", "2/3"] * 2))

    def test_the_root_is_a_loopback_port_that_no_other_job_can_take(self):
        job = self.start(*sh("echo $PP_ROOT; exec sleep 100"))
        address, port = self.read_until(job.stdout, b"\n").decode().split(":")
        self.assertEqual(address, "127.0.0.1")
        with socket.socket() as other, self.assertRaises(OSError):
            other.bind((address, int(port)))
        self.assertIn("every port of port_range",
                      self.error("true", env={"PP_PORT_RANGE": port.strip()}, status=1))

    def test_the_soft_limit_on_files_is_raised_for_pprun_alone(self):
        output = self.output("-n", "50", *sh("ulimit -Sn"), through=["prlimit", "--nofile=64:1024"])
        self.assertEqual(lines(output), ["64"] * 50)

    def test_a_hard_limit_on_files_that_is_too_low_is_named(self):
        said = self.error("-n", "50", "true", through=["prlimit", "--nofile=64"], status=1)
        self.assertRegex(said, f"on {HOST}, 50 ranks need (\\d+) open files.*RLIMIT_NOFILE.* is 64")
        needed = said.split(" need ")[1].split()[0]
        self.output("-n", "50", "true", through=["prlimit", f"--nofile={needed}"])

    def test_neither_pprun_nor_its_daemon_loads_libfabric(self):
        job = self.start(*sh("echo ready; exec sleep 100"))
        self.read_until(job.stdout, b"ready")
        launchers = [each for each in self.job_processes() if each.arguments[:1] == [PPRUN]]
        self.assertEqual(len(launchers), 3)
        for launcher in launchers:
            with open(f"/proc/{launcher.pid}/maps") as maps:
                self.assertNotIn("libfabric", maps.read())

    def test_a_crash_is_a_crash_in_a_program_that_has_loaded_libfabric(self):
        said = self.error(sys.executable, "-Ic", "import ctypes; ctypes.CDLL('libfabric.so.1'); "
                          "ctypes.string_at(0)", through=["prlimit", "--core=0"], status=139)
        self.assertIn("SIGSEGV", said)
        self.assertEqual(list(self.folder.iterdir()), [])


CPUS = sorted(os.sched_getaffinity(0))[:2]


@unittest.skipIf(len(CPUS) < 2, "binding needs two CPUs")
class BindingTest(PprunTest):
    """On two real CPUs, which hwloc is told are arranged in one way or another."""

    def cpus(self, shape, *options, given=(0, 1)):
        """For each rank, which of the two it may run on."""
        env = {"HWLOC_THISSYSTEM": "1",
               "HWLOC_SYNTHETIC": f"{shape}(indexes={CPUS[0]},{CPUS[1]})"} if shape else {}
        script = f"print(*({CPUS}.index(cpu) for cpu in sorted(os.sched_getaffinity(0))), sep='')"
        output = self.output("--label", *options, *python(script), env=env,
                             through=["taskset", "-c", ",".join(str(CPUS[i]) for i in given)])
        return [line.split()[1] for line in lines(output)]

    def test_each_rank_gets_a_core_when_they_fit(self):
        self.assertEqual(self.cpus("core:2 pu:1", "-n2"), ["0", "1"])

    def test_no_rank_is_bound_when_the_ranks_outnumber_the_cores(self):
        self.assertEqual(self.cpus("core:2 pu:1", "-n3", "--bind", "core"), ["01"] * 3)

    def test_hardware_threads_are_not_cores(self):
        self.assertEqual(self.cpus("core:1 pu:2", "-n1"), ["01"])
        self.assertEqual(self.cpus("core:1 pu:2", "-n2"), ["01", "01"])

    def test_ranks_stay_within_the_cpus_that_pprun_was_given(self):
        for shape in None, "core:1 pu:2":
            for options in ["-n1"], ["-n2"], ["-n1", "--bind", "numa"]:
                self.assertEqual(set(self.cpus(shape, *options, given=[1])), {"1"})

    def test_ranks_spread_evenly_over_numa_nodes(self):
        self.assertEqual(self.cpus("numa:2 core:1 pu:1", "-n4", "--bind", "numa"), list("0011"))
        self.assertEqual(self.cpus("numa:1 core:2 pu:1", "-n2", "--bind", "numa"), ["01", "01"])

    def test_cpus_per_rank_gives_each_rank_that_many_cores(self):
        self.assertEqual(self.cpus("core:2 pu:1", "-n1", "--cpus-per-rank", "2"), ["01"])
        self.assertEqual(self.cpus("core:2 pu:1", "-n2", "--cpus-per-rank", "1"), ["0", "1"])

    def test_cpus_per_rank_counts_hardware_threads_only_if_the_cores_are_too_few(self):
        self.assertEqual(self.cpus("core:1 pu:2", "-n1", "--cpus-per-rank", "1"), ["01"])
        self.assertEqual(self.cpus("core:1 pu:2", "-n2", "--cpus-per-rank", "1"), ["0", "1"])

    def test_cpus_per_rank_that_do_not_fit_start_no_rank(self):
        said = self.error("-n2", "--cpus-per-rank", "2", "touch", "ran", status=1,
                          through=["taskset", "-c", f"{CPUS[0]},{CPUS[1]}"])
        self.assertIn("would need 4 CPUs, but pprun may use 2", said)
        self.assertFalse((self.folder / "ran").exists())

    def test_none_leaves_the_ranks_unbound(self):
        self.assertEqual(self.cpus("core:2 pu:1", "-n2", "--bind", "none"), ["01", "01"])
