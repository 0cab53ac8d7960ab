"""The command line, and where ranks are placed by -H and by hostfiles."""

from .support import HOST, PprunTest, lines, sh


class CommandLineTest(PprunTest):
    def test_bad_usage_exits_with_2_and_names_the_cause(self):
        for arguments, cause in [
            ([], "no program"),
            (["-n", "2"], "no program"),
            (["-n"], "-n needs a value"),
            (["-n", "0", "true"], "not '0'"),
            (["-n", "-1", "true"], "not '-1'"),
            (["-n", "4x", "true"], "not '4x'"),
            (["-n", "99999999999999999999", "true"], "from 1 to 16777216"),
            (["--labels", "true"], "no option --labels"),
            (["--label=yes", "true"], "no option --label=yes"),
            (["--bind", "socket", "true"], "core, numa or none"),
            (["--cpus-per-rank", "0", "true"], "--cpus-per-rank must be a number"),
            (["--cpus-per-rank", "2", "--bind", "none", "true"], "--bind cannot be"),
            (["--timeout", "soon", "true"], "not 'soon'"),
            (["--provider", "tpc", "true"], "'tpc'"),
            (["--rsh", " ", "true"], "--rsh needs a command"),
            (["-x", "=1", "true"], "NAME=VALUE"),
            (["-x", "PP_RANK=1", "true"], "PP_RANK, which pprun sets"),
            (["-H", "a,,b", "true"], "left empty"),
            (["--hostfile", "absent", "true"], "absent: No such file"),
            (["--hostfile", ".", "true"], "Is a directory"),
            (["--hostfile", "/dev/zero", "true"], "too large"),
            (["true", ":", "-n", "1", "true"], "the first needs its -n"),
            (["-n", "1", "true", ":", "-n", "1"], "no program"),
            (["-n", "1", "true", ":", "-n", "1", "--label", "true"], "before the first program"),
            (["-n", "16777216", "true", ":", "-n", "1", "true"], "at most 16777216 ranks"),
        ]:
            with self.subTest(arguments):
                self.assertIn(cause, self.error("--dry-run", *arguments))

    def test_help_and_version_need_no_program(self):
        self.assertIn(b"--keep-going", self.output("--help"))
        for option in "-V", "--version":
            self.assertRegex(self.output(option), rb"^pprun \(parcelport\) \d+\.\d+\.\d+\n$")

    def test_values_may_be_attached_and_np_is_understood(self):
        for arguments in ["-n2"], ["-np", "2"], ["-n", "2", "--bind=none", "--"]:
            self.assertEqual(self.output(*arguments, "echo", "x"), b"x\nx\n")

    def test_what_follows_the_program_is_the_programs(self):
        self.assertEqual(self.output("printf", "%s ", "-n", "2", ":", "--help", ":", "-name", ":"),
                         b"-n 2 : --help : -name : ")

    def test_several_programs_make_one_job(self):
        output = self.output("-n", "1", *sh("echo first $PP_RANK/$PP_SIZE"), ":",
                             "-n", "2", *sh("echo second $PP_RANK/$PP_SIZE"))
        self.assertEqual(lines(output), ["first 0/3", "second 1/3", "second 2/3"])

    def test_dry_run_starts_nothing(self):
        self.assertEqual(self.output("--dry-run", "-n", "2", "touch", "ran").decode(),
                         f"0 {HOST}\n1 {HOST}\n")
        self.assertEqual(list(self.folder.iterdir()), [])


class PlacementTest(PprunTest):
    def test_slots_fill_in_order(self):
        self.assertEqual(self.placed("-H", "a:2,b:3,c"), "a*2 b*3 c*1")
        self.assertEqual(self.placed("-H", "a:2,b:3", "-H", "c", "-n", "3"), "a*2 b*1")

    def test_slots_that_were_counted_are_not_exceeded(self):
        for hosts in "a:2,b", "a,a,b":
            self.assertIn("4 ranks do not fit in 3 slots",
                          self.error("--dry-run", "-n", "4", "-H", hosts, "true"))

    def test_bare_names_share_the_ranks_evenly(self):
        self.assertEqual(self.placed("-H", "a,b,c", "-n", "8"), "a*3 b*3 c*2")

    def test_the_names_of_this_host_are_one_host_and_keep_their_spelling(self):
        self.assertEqual(self.placed("-H", f"127.0.0.1,far,{HOST}:2,[::1],localhost"),
                         f"127.0.0.1*1 {HOST}*2 ::1*1 localhost*1 far*1")

    def test_hostfiles_as_people_have_them(self):
        for text, placement in [
            ("a\nb\n", "a*1 b*1"),
            ("a slots=4\nb:2\n", "a*4 b*2"),
            ("a\na\nb\nA\n", "a*2 A*1 b*1"),
            ("a slots=2 max_slots=8\nb max-slots=3\n", "a*2 b*3"),
            ("a SLOTS = 2\nb : 3\n", "a*2 b*3"),
            ("ada@a:2\nbob@a\nada@example.org@b\n", "ada@a*2 bob@a*1 ada@example.org@b*1"),
            ("10.1.0.1:2\n10.1.0.2\n", "10.1.0.1*2 10.1.0.2*1"),
            ("fd00::1\nfd00::1:4\n[fd00::2]:4\n[fd00::3]\n",
             "fd00::1*1 fd00::1:4*1 fd00::2*4 fd00::3*1"),
            ("fd00:: slots=2\nada@[fe80::1%eth0]:3\n", "fd00::*2 ada@fe80::1%eth0*3"),
            ("n1.east\nn1.west\nn1\n", "n1.east*1 n1.west*1 n1*1"),
            ("# é\n\n  a # fast\n#b\n \t\nc:2#slow\n", "a*1 c*2"),
            ("\ta\tslots=2\t\nb\u00a0slots=3\n", "a*2 b*3"),
            ("a:2\r\n\r\nb\r\n", "a*2 b*1"),
            ("a:2\rb\r", "a*2 b*1"),
            ("\ufeffa\n\ufeffb", "a*1 b*1"),
        ]:
            with self.subTest(text):
                self.assertEqual(self.placed("--hostfile", self.write("hosts", text)), placement)

    def test_hostfiles_of_open_mpi_hydra_and_grid_engine(self):
        limits = [f"{first}{joint}{second}" for name in ("slots", "cpu", "count") for joint in "-_"
                  for first, second in ((name, "max"), ("max", name))]
        for text, placement in [
            ("a cpu=2\nb count=3\n", "a*2 b*3"),
            ("".join(f"a {limit}=1\n" for limit in limits), "a*12"),
            ("a slots=2 username=ada\nb user-name=ada\nc user_name = bob\n",
             "ada@a*2 ada@b*1 bob@c*1"),
            ("a port=2222 slots=2\nb\na port=2222\n", "a*3 b*1"),
            ("a port=2201\nb\na port=2202\n", "a*1 b*1 a*1"),
            ("a // b\n/* c\nd # */ e /* f */ slots=2\n# /*\ng\n", "a*1 e*2 g*1"),
            ("a:2 binding=user:0,1 user=ada\nb binding=core\n", "ada@a*2 b*1"),
            ("a 2 all.q@a UNDEFINED\nb 3 all.q@b 0,0:0,1:1,0\na 1 long@a <NULL>\n", "a*3 b*3"),
            ("a 2 all.q\nb 3\n", "a*2 b*3"),
        ]:
            with self.subTest(text):
                self.assertEqual(self.placed("--hostfile", self.write("hosts", text)), placement)

    def test_a_bad_line_is_refused_with_its_number(self):
        for line, cause in [
            ("b slots=0", "not '0'"),
            ("b slots=-2", "not '-2'"),
            ("b slots=four", "not 'four'"),
            ("b slots=4294967297", "from 1 to"),
            ("b:", "not ''"),
            ("b c", "'c' follows the host"),
            ("b slot=4", "'slot=4' follows the host"),
            ("b:2 slots=4", "given twice"),
            ("b cpu=2 count=2", "given twice"),
            ("ada@b user=bob", "given twice"),
            ("b user=-oProxyCommand", "not a host name"),
            ("b user=", "not a host name"),
            ("b port=65536", "port must be a number from 1 to 65535"),
            ("b 2 c 2", "'c' follows the host"),
            ("b:2 4", "'4' follows the host"),
            ("b slots=4 max_slots=2", "more slots than its max_slots"),
            ("slots=4", "not a host name"),
            ("b:2:3", "not a host name"),
            ("[fd00::1", "not a host name"),
            ("@b", "not a host name"),
            ("ada@", "not a host name"),
            ("b" * 256, "not a host name"),
        ]:
            with self.subTest(line):
                path = self.write("hosts", f"# hosts\r\na\r\n{line}\r\n")
                self.assertRegex(self.error("--dry-run", "--hostfile", path, "true"),
                                 f"hosts, line 3: .*{cause}")

    def test_a_file_that_is_no_hostfile_is_refused(self):
        for content, cause in [("# none\n", "names no host"), ("a\n".encode("utf-16"), "UTF-16"),
                               ("a\n/* b\nc\n", "ends inside a comment")]:
            self.assertIn(cause, self.error("--hostfile", self.write("hosts", content), "true"))

    def test_a_line_may_be_long_but_not_a_name_or_a_file(self):
        name, blanks = "n" * 255, " " * 2**21
        hosts = self.write("hosts", f"{name}{blanks}slots=2 #{blanks}\n")
        self.assertEqual(self.placed("--hostfile", hosts), f"{name}*2")
        self.assertIn("at most 255", self.error("-H", name + "n", "true"))
        self.assertIn("is over 64M", self.error("--hostfile", "/dev/zero", "true"))
        self.assertIn("16777216", self.error("-n", "16777217", "true"))

    def test_a_host_name_never_becomes_an_option_or_shell_code(self):
        shell = self.write("shell", "#!/bin/sh\ntouch called\n", 0o755)
        for name in ["-oProxyCommand=x", "-v", "ada@-v", "-v@a", "a;b", "$(b)", "`b`", "a|b", "a'b",
                     "a\nb", "$USER@a", "fe80::1%$(b)", "a/b", "*"]:
            with self.subTest(name):
                self.assertIn("not a host name", self.error("--rsh", shell, "-H", name, "true"))
        self.assertIn("not a host name",
                      self.error("--rsh", shell, "true", env={"SLURM_JOB_NODELIST": "-v"}))
        self.assertFalse((self.folder / "called").exists())
