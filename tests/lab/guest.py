"""Runs commands on real verbs code with no RDMA hardware: in an emulated guest with Soft-RoCE.

    PYTHONPATH=tests python3 -m lab.guest build/release/tests/bin/conformance verbs+small sizes

The guest has two CPUs, each on a NUMA node of its own, and no network beyond itself:

    rxe0 on eth0, 10.77.0.1/24 -- sw0 --+
                                        +-- the bridge `switch`
    rxe1 on eth1, 10.77.1.1/24 -- sw1 --+

Commands run as its root, in our folder and environment. They see all of our files, and what they
write is gone with the guest. `ip link set sw1 nomaster` cuts the traffic between the devices, but
not that within one. Bonds, VLANs, qdiscs, nftables and namespaces work.

The exit status is the command's, 124 if time ran out, 125 if the lab itself failed, or 77 if this
machine lacks something that the guest needs. It does not need root.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .guest_image import GuestError, GuestUnavailable, find_or_build

# What is slow to emulate is left out: copies by the byte, deep page tables, and the kernel's
# defences. With fixed addresses, QEMU translates a library once for all processes.
CPU = "max,-erms,-la57,-smap,-pku"
NO_HARDENING = ("mitigations=off init_on_alloc=0 hardened_usercopy=off apparmor=0 audit=0 "
                "randomize_kstack_offset=off norandmaps cryptomgr.notests")

# The emulator, and the host's programs that the guest runs.
PROGRAMS = ["qemu-system-x86_64", "ip", "rdma", "tc", "nft", "numactl"]

# For a list of tests: all run, whatever became of those before. The output of those that failed
# comes again at the end, because a long log may be cut.
CHECK = """\
check() {
    name=$1 began=$(date +%s) verdict=passed
    shift
    echo "== $name"
    "$@" >/run/lab/output 2>&1 || verdict=FAILED
    cat /run/lab/output
    echo "== $name $verdict in $(($(date +%s) - began)) s"
    [ $verdict = passed ] && return
    failed="$failed $name"
    grep -v '^. *OK ' /run/lab/output | tail -n 40 >>/run/lab/failures
}
failed=
"""
VERDICT = '[ -z "$failed" ] || { cat /run/lab/failures; echo "== FAILED:$failed"; exit 1; }\n'


def _script_for_list(path: Path) -> str:
    """A line of the list is a test's name and its command, with tabs between the words."""
    tests = [line.split("\t") for line in path.read_text().splitlines()]
    if not tests:
        raise GuestError(f"{path} lists no test")
    return CHECK + "".join(f"check {shlex.join(test)}\n" for test in tests) + VERDICT


def _qemu_command(image: Path, job: Path) -> list[str]:
    command = [
        # It must not outlive a test that was killed.
        "setpriv", "--pdeathsig", "KILL",
        "qemu-system-x86_64", "-accel", "tcg", "-cpu", CPU, "-smp", "2,sockets=2", "-m", "3G",
        "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
        "-kernel", f"{image}/kernel", "-initrd", f"{image}/initramfs",
        "-append", f"console=ttyS0 quiet panic=-1 {NO_HARDENING} job={job}/boot",
        "-serial", f"file:{job}/console", "-device", "virtio-serial",
        "-virtfs", "local,path=/,readonly=on,mount_tag=host,security_model=none,multidevs=remap"]
    for node in 0, 1:
        command += ["-object", f"memory-backend-ram,id=ram{node},size=1536M",
                    "-numa", f"node,memdev=ram{node},cpus={node}"]
    for port, path in enumerate(["/dev/stdout", "/dev/stderr", f"{job}/status"], 1):
        command += ["-chardev", f"file,id=port{port},path={path},append=on",
                    "-device", f"virtserialport,chardev=port{port},nr={port}"]
    return command


def _write_job(image: Path, job: Path, script: str) -> None:
    # ofi_rxm sizes its completion queue by this, and its default is more than Soft-RoCE can hold.
    # Under emulation, a healthy link may stand still for longer than the default allows.
    variables = {"FI_UNIVERSE_SIZE": "64", "PP_RAIL_TIMEOUT": "20s", **os.environ}
    variables["PATH"] += ":/usr/sbin"  # Only root's PATH has it.
    exports = "".join(f"export {name}={shlex.quote(value)}\n"
                      for name, value in variables.items() if name.isidentifier())
    (job / "script").write_text(f"{exports}cd {shlex.quote(os.getcwd())} || exit\n{script}")
    boot = [Path(__file__).resolve().with_name("guest_run.sh"), image, job / "script"]
    (job / "boot").write_text(f"exec /bin/sh {shlex.join(map(str, boot))}\n")


def run(script: str, timeout: float) -> int:
    """Boots a guest for one shell script, and returns its exit status."""
    path = os.environ["PATH"] + ":/usr/sbin"
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=path)]:
        raise GuestUnavailable(f"{', '.join(missing)} for the Soft-RoCE guest")
    image = find_or_build()
    with tempfile.TemporaryDirectory(prefix="parcelport-guest-") as folder:
        job = Path(folder)
        _write_job(image, job, script)
        try:
            # QEMU opens its output again by name, which is sure to work only for a pipe.
            with (subprocess.Popen("cat", stdin=subprocess.PIPE) as output,
                  subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=sys.stderr) as errors):
                subprocess.run(_qemu_command(image, job), stdin=subprocess.DEVNULL,
                               stdout=output.stdin, stderr=errors.stdin, timeout=timeout)
        except subprocess.TimeoutExpired:
            print(f"lab.guest: stopped after {timeout:g} s\n{_read(job / 'console')}",
                  file=sys.stderr)
            return 124
        status = _read(job / "status")
        if not status:
            raise GuestError(f"the guest stopped before its command did\n{_read(job / 'console')}")
        return int(status)


def _read(path: Path) -> str:
    return path.read_text(errors="replace")[-8000:] if path.exists() else ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="lab.guest", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--timeout", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--list", type=Path, help="run the tests of this file, all in one boot")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if bool(options.list) == bool(options.command):
        parser.error("give either a command or --list")
    try:
        # Not last in the script, or the shell would make it the namespace's first process.
        script = (_script_for_list(options.list) if options.list
                  else f"{shlex.join(options.command)}\nexit\n")
        return run(script, options.timeout)
    except GuestUnavailable as lack:
        print(f"This test needs {lack}.", file=sys.stderr)
        return 77
    except (GuestError, OSError) as error:
        print(f"lab.guest: {error}", file=sys.stderr)
        return 125


if __name__ == "__main__":
    sys.exit(main())
