"""Reaching other hosts: remote shells, what logins print, what goes wrong, and trees of daemons."""

import contextlib
import os
import pty
import re
import shutil
import signal
import time
from pathlib import Path

from lab import USER, wait_until

from .cluster import ClusterTest, LabTest
from .support import PPRUN, PprunTest, lines, sh

WHERE = sh("echo $PP_RANK $PP_LOCAL_RANK $(hostname)")
AWAIT_GO = "echo ready; until [ -e go ]; do sleep 0.1; done"
NO_TERMINAL = {"process_group": None, "start_new_session": True}
FORTY_HOSTS = ["-H", ",".join(f"node{number}" for number in range(1, 41))]


class SshTest(ClusterTest):
    options: list[str] = []

    def test_ranks_run_where_they_were_placed_with_one_login_a_host(self):
        self.assertEqual(lines(self.output("-H", "node2:2,login,10.1.0.1:2", *WHERE)),
                         ["0 0 node2", "1 1 node2", "2 0 login", "3 0 node1", "4 1 node1"])
        for node in self.nodes:
            self.assertEqual((node.folder / "sshd.log").read_text().count("Accepted"), 1)

    def test_an_allocation_is_launched_on(self):
        slurm = {"SLURM_JOB_NODELIST": "node[1-2]", "SLURM_TASKS_PER_NODE": "2,1"}
        self.assertEqual(lines(self.output(*WHERE, env=slurm)),
                         ["0 0 node1", "1 1 node1", "2 0 node2"])

    def test_dotted_names_and_ipv6_literals_lead_to_their_own_hosts(self):
        self.login.add_interface("eth1", "fd00::9/64")
        self.lab.add_host("login.west", "fd00::1/64", sshd=True)
        self.lab.add_host("login.east", "fd00::2/64", sshd=True)
        self.assertEqual(lines(self.output("-H", "login.west,[fd00::2]:1,login", *WHERE)),
                         ["0 0 login.west", "1 0 login.east", "2 0 login"])

    def test_another_user_and_an_awkward_path_to_pprun(self):
        folder = self.lab.folder / "it's \"$HOME\" `id`"
        folder.mkdir()
        output = self.output("-H", f"{USER}@node1,node2", "id", "-un", cwd=folder,
                             pprun=shutil.copy(PPRUN, folder))
        self.assertEqual(lines(output), [USER, "root"])

    def test_a_hostfiles_port_and_user_reach_ssh(self):
        self.lab.add_host("other", "10.1.0.3/16").start_sshd("Port=2222")
        self.folder.chmod(0o755)
        hosts = self.write("hosts", f"other port=2222 username={USER}\nnode1\nlogin port=2222\n")
        output = self.output("--hostfile", hosts, *sh("echo $(id -un) $(hostname)"),
                             pprun=shutil.copy(PPRUN, self.folder))
        self.assertEqual(lines(output), [f"{USER} other", "root login", "root node1"])

    def test_this_hosts_full_name_needs_no_ssh_but_a_namesake_in_another_domain_does(self):
        for address in "127.0.1.1", "10.1.9.9":
            self.login.set_etc_hosts(f"{address} login.east.test\n10.1.0.1 login.west.test\n")
            output = self.output("-H", "login.east.test,login.west.test,LOGIN.east.test", *WHERE)
            self.assertEqual(lines(output), ["0 0 login", "1 1 login", "2 0 node1"])

    def test_paths_work_as_typed_though_only_this_host_has_a_link_on_the_way(self):
        # The nodes mount at `home` what the login host has at `export`.
        export, home = self.folder / "disk/export", self.folder / "top/home"
        (export / "bin").mkdir(parents=True)
        home.parent.mkdir()
        home.symlink_to(export)
        shutil.copy(PPRUN, export / "bin")
        self.write("disk/export/program", "#!/bin/sh\necho $(hostname) $PWD", 0o755)
        for node in self.nodes:
            node.run(sh(f"mount -t tmpfs tmpfs {home.parent} && mkdir {home} && "
                        f"mount --bind {export} {home} && mount -t tmpfs tmpfs {export.parent}"))
        for pprun in f"{home}/bin/pprun", "bin/pprun", "pprun":
            through = sh(f'cd {home}; PATH={home}/bin:$PATH; exec "$0" "$@"')
            output = self.output("-H", "node1,node2", f"{home}/program", pprun=pprun,
                                 through=through)
            self.assertEqual(lines(output), [f"node1 {home}", f"node2 {home}"])

    def test_a_link_to_pprun_that_only_this_host_has_works_too(self):
        self.login.run(["ln", "-s", PPRUN, "/run/pprun"])
        self.assertEqual(self.output("-H", "node1", "hostname", pprun="/run/pprun"), b"node1\n")

    def test_ranks_get_ppruns_library_path_before_their_logins(self):
        (self.lab.home / ".bashrc").write_text("export LD_LIBRARY_PATH=/login")
        job = ["-H", "login,node1", "printenv", "LD_LIBRARY_PATH"]
        env = {"LD_LIBRARY_PATH": "/my $libs"}
        self.assertEqual(lines(self.output(*job, env=env)), ["/my $libs", "/my $libs:/login"])
        self.assertEqual(lines(self.output("-x", "LD_LIBRARY_PATH=/x", *job, env=env)), ["/x"] * 2)
        self.assertEqual(self.output("-H", "node1", *job[2:], env={"LD_LIBRARY_PATH": ""}),
                         b"/login\n")

    def test_a_program_that_needs_the_library_path_runs_on_other_hosts(self):
        job = ["-H", "node1,node2", "-x", "PP_DISABLE_VERBS=on", os.environ["MEET_WITHOUT_RPATH"]]
        output = self.output(*job, env={"LD_LIBRARY_PATH": os.environ["LIBRARY_FOLDER"]})
        self.assertEqual(lines(output), ["0 self tcp", "1 tcp self"])

    def test_other_variables_are_not_passed_on(self):
        self.assertEqual(self.output("-H", "node1", *sh("echo ${PRIVATE-unset}"),
                                     env={"PRIVATE": "1"}), b"unset\n")

    def test_the_secret_is_on_no_command_line(self):
        job = self.start("-H", "node1,node2,login", *sh("printenv PP_SECRET; exec sleep 1000"))
        secret = self.read_until(job.stdout, b"\n", 3).split()[0].decode()
        commands = [" ".join(each.arguments) for each in self.job_processes()]
        self.assertEqual(sum(command.startswith("ssh node") for command in commands), 2)
        self.assertEqual([command for command in commands if secret in command], [])

    def test_what_a_login_prints_does_no_harm(self):
        host = self.lab.add_host("chatty", "10.1.0.3/16")
        host.start_sshd(f"Banner={self.write('banner', 'Authorised users only')}")
        (self.lab.home / ".bashrc").write_text(
            "echo Welcome; echo quota >&2; read -t 0.1; head -c 200000 /dev/urandom; printf pprun")
        self.assertEqual(self.output("-H", "chatty", "cat", input=b"mine"), b"mine")

    def test_a_refused_login_is_quoted_and_no_rank_starts(self):
        self.lab.add_host("closed", "10.1.0.3/16")
        self.assertRegex(self.error("-H", "node1,closed", "touch", "ran", status=1),
                         "^pprun: cannot start on host closed: ssh exited with status 255\n"
                         "    ssh: .*Connection refused\n$")
        self.assertFalse((self.folder / "ran").exists())
        self.assert_all_gone_soon()

    def test_a_host_that_never_answers_is_named_after_bootstrap_timeout(self):
        self.nodes[1].nft("table inet t { chain c { type filter hook input priority 0; drop; }; }")
        self.assertRegex(self.error("-H", "node2", "-x", "PP_BOOTSTRAP_TIMEOUT=300ms", "true",
                                    status=1), "host node2: .*PP_BOOTSTRAP_TIMEOUT")

    def test_a_host_that_lacks_pprun_or_the_directory_is_named(self):
        self.nodes[1].run(["mount", "-t", "tmpfs", "tmpfs", self.folder])
        pprun = shutil.copy(PPRUN, self.folder)
        (self.folder / "work").mkdir()
        self.assertRegex(self.error("-H", "node1,node2", "true", pprun=pprun, status=1),
                         f"host node2: .*every host has pprun at {pprun}")
        self.assertIn(f"on node2, cannot enter the working directory {self.folder}/work",
                      self.error("-H", "node1,node2", "true", cwd=self.folder / "work", status=1))

    def test_ssh_options_that_cannot_work_are_refused_with_a_remedy(self):
        for shell, cure in ("ssh -tt", "ssh -T"), ("ssh -n", "must pass on its stdin"):
            self.assertIn(cure, self.error("-H", "node1", "--rsh", shell, "true", status=1))

    def test_keep_going_outlives_a_host(self):
        job = self.start("-H", "node1,node2", "--keep-going", *sh(AWAIT_GO + "; hostname"))
        self.read_until(job.stdout, b"ready\n", 2)
        os.kill(self.nodes[0].pid, signal.SIGKILL)  # The host's first process, and so all of them.
        self.assertIn(b"lost host node1", self.read_until(job.stderr, b"\n"))
        self.write("go", "")
        self.assertEqual(self.finish(job, 1).stdout, b"node2\n")

    def test_a_job_that_is_quiet_or_suspended_or_unread_is_not_taken_for_lost(self):
        hosts = ["-H", "node1,node2", "-x", "PP_PEER_TIMEOUT=2s"]
        quiet, suspended = (self.start(*hosts, *sh(AWAIT_GO)) for _ in range(2))
        unread = self.start(*hosts, *sh("echo ready; yes | head -c 9000000"))
        for job in quiet, suspended:
            self.read_until(job.stdout, b"ready\n", 2)
        os.killpg(suspended.pid, signal.SIGTSTP)
        wait_until(lambda: ") T " in Path(f"/proc/{suspended.pid}/stat").read_text(), "Ctrl-Z")
        time.sleep(9)  # Longer than a daemon waits for a heartbeat.
        os.killpg(suspended.pid, signal.SIGCONT)
        self.write("go", "")
        for job in quiet, suspended, unread:
            self.assertEqual(self.finish(job).stderr, b"")


class RemoteShellTest(PprunTest):
    """With scripts for --rsh, which run every daemon on this host."""

    def test_the_shell_is_called_with_its_options_a_host_and_one_command(self):
        shell = self.shell('echo "$# $1 $2 $3" >>calls; exec sh -c "$4"')
        self.output("--rsh", f"'{shell}' -p '2 2'", "-H", "a:2,ada@b", "true")
        self.assertEqual(lines((self.folder / "calls").read_bytes()),
                         ["4 -p 2 2 a", "4 -p 2 2 ada@b"])

    def test_a_port_makes_another_host_even_of_localhost(self):
        shell = self.shell('echo "$1 $2 $3" >>calls; exec sh -c "$4"')
        self.output("--rsh", shell, "-H", "localhost port=2201,localhost,localhost port=2202",
                    "true")
        self.assertEqual(lines((self.folder / "calls").read_bytes()),
                         ["-p 2201 localhost", "-p 2202 localhost"])

    def test_all_hosts_are_started_in_parallel(self):
        shell = self.shell('touch "$1"; until [ -e a -a -e b -a -e c ]; do sleep 0.01; done\n'
                           'exec sh -c "$2"')
        self.assertEqual(self.output("--rsh", shell, "-H", "a,b,c", "echo"), b"\n\n\n")

    def test_a_shell_that_misbehaves_is_explained(self):
        for script, cause in [
            ("echo This account is closed", "exited with status 0\n    This account is closed"),
            ("kill -KILL $$", "killed by signal 9"),
            ("printf '\\npprun daemon, protocol 0\\n'; cat", "another version of pprun"),
            ("printf '\\npprun daemon, protocol 4\\nYou have new mail.'; cat", "other than pprun"),
        ]:
            self.assertIn(cause, self.error("--rsh", self.shell(script), "-Ha", "true", status=1))
        self.assertIn("not found", self.error("--rsh", "no-such-shell", "-Ha", "true", status=1))

    def test_a_logins_stderr_is_dropped_even_when_it_arrives_late_or_on_stdout(self):
        for script in ('(echo quota >&2; sh -c "$2") 2>held; cat held >&2',
                       'echo quota; exec sh -c "$2" 2>&1'):
            self.assertEqual(self.output("--rsh", self.shell(script), "-Ha", "echo"), b"\n")

    def test_a_shell_that_hangs_is_no_orphan(self):
        shell = self.shell("touch called; exec sleep 1000")
        for number, status in (signal.SIGINT, 130), (signal.SIGKILL, -9):
            job = self.start("--rsh", shell, "-H", "a", "true")
            wait_until((self.folder / "called").exists, "the remote shell")
            (self.folder / "called").unlink()
            job.send_signal(number)
            self.assertEqual(self.finish(job, status).stderr, b"")
            self.assert_all_gone_soon()

    def test_a_shell_that_is_killed_is_a_lost_host_even_if_its_child_holds_the_pipes(self):
        shell = self.shell('echo $$ >pid; sh -c "$2"; exit')
        for number in signal.SIGKILL, signal.SIGTERM:
            job = self.start("--rsh", shell, "-H", "a", *sh(AWAIT_GO), **NO_TERMINAL)
            self.read_until(job.stdout, b"ready\n")
            os.kill(int((self.folder / "pid").read_text()), number)
            self.assert_all_gone_soon()
            self.assertRegex(self.finish(job, 1).stderr.decode(),
                             f"lost host a: .* was killed by signal {number:d}")

    def test_sigterm_for_the_whole_process_group_blames_no_host(self):
        job = self.start("--rsh", self.shell('sh -c "$2"; exit'), "-H", "a", *sh(AWAIT_GO))
        self.read_until(job.stdout, b"ready\n")
        os.killpg(job.pid, signal.SIGTERM)
        self.assertEqual(self.finish(job, 143).stderr, b"")
        self.assert_all_gone_soon()

    def test_sigterm_for_the_whole_process_group_loses_no_output(self):
        terminal = pty.openpty()
        for end in terminal:
            self.addCleanup(os.close, end)
        # It carries the daemon's output itself, as ssh does.
        shell = self.shell('sh -c "$2" | cat')
        script = "trap 'echo last; exit' TERM; echo ready; while :; do sleep 0.1; done"
        for options in NO_TERMINAL, {"through": ["setsid", "--ctty"], "process_group": None,
                                     "stdin": terminal[1]}:
            job = self.start("--rsh", shell, "-H", "a", *sh(script), **options)
            self.read_until(job.stdout, b"ready\n")
            os.killpg(job.pid, signal.SIGTERM)
            self.assertEqual(self.finish(job, 143).stdout, b"last\n")

    def test_past_32_hosts_keep_going_loses_only_the_hosts_that_fail(self):
        # A daemon is its rank's parent. In a tree, these would have others below them.
        script = f"case $PP_RANK in 24|30|38) kill -KILL $PPID;; esac; {AWAIT_GO}; echo $PP_RANK"
        job = self.start("--rsh", self.shell('exec sh -c "$2"'), *FORTY_HOSTS, "--keep-going",
                         *sh(script))
        errors = self.read_until(job.stderr, b"its daemon died", 3)
        self.assertCountEqual(re.findall(rb"lost host (.*): ", errors),
                              [b"node25", b"node31", b"node39"])
        self.write("go", "")
        self.assertCountEqual(map(int, re.findall(rb"\d+", self.finish(job, 1).stdout)),
                              set(range(40)) - {24, 30, 38})

    def test_with_keep_going_only_32_log_in_at_once(self):
        shell = self.shell('echo >>logins; until [ -e go ]; do sleep 0.1; done; exec sh -c "$2"')
        logins = self.write("logins", "")
        job = self.start("--rsh", shell, *FORTY_HOSTS, "--keep-going", "true")
        wait_until(lambda: logins.stat().st_size >= 32, "the first logins")
        self.assertEqual(sum(each.parent == job.pid for each in self.job_processes()), 32)
        self.write("go", "")
        self.finish(job)
        self.assertEqual(logins.stat().st_size, 40)

    def test_with_too_few_open_files_for_a_flat_tree_the_job_runs_with_a_warning(self):
        result = self.pprun("--rsh", self.shell('exec sh -c "$2"'), *FORTY_HOSTS, "--keep-going",
                            "echo", through=["prlimit", "--nofile=100:175"])
        self.assertEqual(result.stdout, b"\n" * 40)
        self.assertRegex(result.stderr, b"lost with them; .*RLIMIT_NOFILE.* to 190\n")

    def test_a_relative_config_file_is_read_in_the_working_directory(self):
        job = ["--rsh", self.shell('cd /; exec sh -c "$2"'), "-Ha", "-x", "PP_CONFIG_FILE=job.conf",
               "printenv", "PP_ROOT"]
        # Without the file the program still runs: a bad setting is for pp_open to refuse.
        self.assertRegex(self.output(*job), rb":\d+\n")
        self.write("job.conf", "port_range = 21300-21399\n")
        self.assertRegex(self.output(*job), rb":213\d\d\n")

    def test_what_a_login_starts_outlives_the_job_and_what_a_rank_starts_does_not(self):
        shell = self.shell('(until [ -e go ]; do sleep 0.01; done; touch spared) >&- 2>&- &\n'
                           'exec sh -c "$2"')
        self.output("--rsh", shell, "-H", "a", *sh("setsid sleep 1000 >&- 2>&- &"))
        self.write("go", "")
        wait_until((self.folder / "spared").exists, "what the login started")
        self.assert_all_gone_soon()

    def test_a_shell_that_lingers_does_not_hold_up_the_end(self):
        shell = self.shell('sh -c "$2"; exec sleep 1000')
        self.assertEqual(self.output("--rsh", shell, "-H", "a", "echo"), b"\n")


class TreeTest(LabTest):
    def test_past_32_hosts_daemons_start_daemons(self):
        nodes = self.lab.add_cluster(36, sshd=True)
        self.login = self.lab.add_host("login", "10.1.9.9/16")
        names = [node.name for node in nodes] + ["login"]
        hosts = ["-H", ",".join(names)]

        output = self.output(*hosts, *sh("echo $PP_RANK $(hostname) $(cat)"), input=b"in")
        self.assertEqual(lines(output), sorted(f"{rank} {name}" + " in" * (rank == 0)
                                               for rank, name in enumerate(names)))
        from_login = [node for node in nodes
                      if "from 10.1.9.9" in (node.folder / "sshd.log").read_text()]
        self.assertEqual(len(from_login), 32)

        job = self.start(*hosts, *sh("trap '' TERM; echo ready; exec sleep 1000"))
        self.read_until(job.stdout, b"ready\n", len(names))
        relay = nodes[-2]
        os.kill(next(each.parent for each in relay.processes() if each.arguments[0] == "ssh"),
                signal.SIGKILL)
        self.assert_all_gone_soon()
        self.assertIn(b"lost host node35 and 1 more behind it", self.finish(job, 1).stderr)

        job = self.start(*hosts, "--keep-going", *sh(f"{AWAIT_GO}; hostname"))
        self.read_until(job.stdout, b"ready\n", len(names))
        for each in relay.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(each.pid, signal.SIGKILL)
        self.assertNotIn(b"behind it", self.read_until(job.stderr, b"lost host node35: "))
        self.write("go", "")
        self.assertCountEqual(lines(self.finish(job, 1).stdout), set(names) - {relay.name})
