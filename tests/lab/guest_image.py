"""The guest's kernel and initramfs: unpacked from Debian's packages, and cached."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

INIT = Path(__file__).with_name("guest_init.sh")

# Below lib/modules/VERSION/kernel. The first are needed to reach the host's files.
BOOT_MODULES = ["drivers/virtio", "drivers/char/virtio_console.ko", "net/9p", "fs/9p", "fs/netfs",
                "fs/fscache", "fs/overlayfs"]
OTHER_MODULES = ["drivers/infiniband/core", "drivers/infiniband/sw/rxe", "drivers/net/bonding",
                 "drivers/net/dummy.ko", "drivers/net/veth.ko", "net/802", "net/8021q",
                 "net/bridge/bridge.ko", "net/llc", "net/netfilter", "net/sched", "net/tls",
                 "net/ipv4/inet_diag.ko", "net/ipv4/tcp_diag.ko", "net/ipv4/udp_tunnel.ko",
                 "net/ipv6/ip6_udp_tunnel.ko", "fs/configfs", "crypto/crc32*", "lib/libcrc32c.ko"]


class GuestError(Exception):
    """The lab itself failed, not what ran in it."""


class GuestUnavailable(GuestError):
    """This machine lacks something that the guest needs, and that only root can supply."""


def _run(*command: str | Path, cwd: Path) -> str:
    result = subprocess.run(command, cwd=cwd, text=True, capture_output=True)
    if result.returncode != 0:
        raise GuestError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def _download(folder: Path) -> None:
    """Leaves the packages' files in `folder`."""
    words = _run("apt-cache", "depends", "linux-image-amd64", cwd=folder).split()
    if "Depends:" not in words:
        raise GuestError("apt knows no linux-image-amd64; run apt-get update")
    kernel = words[words.index("Depends:") + 1]
    _run("apt-get", "-qq", "download", kernel, "busybox-static", cwd=folder)
    for package in folder.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, ".", cwd=folder)


def _copy_modules(packages: Path, patterns: list[str], root: Path) -> None:
    (modules,) = packages.glob("lib/modules/*")
    paths = [path for pattern in patterns for path in modules.glob(f"kernel/{pattern}")]
    (root / "bin").mkdir(parents=True)
    _run("cp", "--recursive", "--parents", "--target-directory", root, "bin/busybox",
         *(path.relative_to(packages) for path in [modules / "modules.builtin", *paths]),
         cwd=packages)
    _run(root / "bin/busybox", "depmod", "-b", root, modules.name, cwd=root)


def _build(image: Path) -> None:
    with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
        packages, initramfs, made = (Path(scratch, name) for name in ("deb", "initramfs", "image"))
        packages.mkdir()
        try:
            _download(packages)
        except (GuestError, FileNotFoundError) as error:
            if os.geteuid() == 0:
                raise
            raise GuestUnavailable("Debian's kernel, which apt could not download; "
                                   "as root, run apt-get update") from error
        _copy_modules(packages, OTHER_MODULES, made)
        shutil.copy(next(packages.glob("boot/vmlinuz-*")), made / "kernel")
        _copy_modules(packages, BOOT_MODULES, initramfs)
        shutil.copy(INIT, initramfs / "init")
        (initramfs / "init").chmod(0o755)
        _run("sh", "-c", 'find . | bin/busybox cpio -o -H newc -R 0:0 >"$0"', made / "initramfs",
             cwd=initramfs)
        made.rename(image)


def find_or_build() -> Path:
    """A folder with `kernel`, `initramfs` and lib/modules."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "parcelport/guest")
    cache.mkdir(parents=True, exist_ok=True)
    recipe = INIT.read_bytes() + repr((BOOT_MODULES, OTHER_MODULES)).encode()
    image = cache.resolve() / hashlib.sha256(recipe).hexdigest()[:12]
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            _build(image)
    return image
