# mypy: disable-error-code="import"
"""Gives torch's env:// rendezvous the variables that only torchrun sets, under any launcher."""

import json
import os
import socket
import struct
from typing import Any

import torch.distributed as dist

from .. import BootstrapError, Group, Port

_ANNOUNCEMENT_SIZE = 4096
_CONNECT_TIMEOUT = 5


def _settings() -> dict[str, str]:
    """Plain srun makes no secret, and the hosts may share no secret file. This port only tells the
    ranks where torch's store is, and that store is open to anyone, so the step's id will do."""
    if 'PP_SECRET' in os.environ or 'SLURM_JOB_ID' not in os.environ:
        return {}
    return {'secret': f'torch.{os.environ["SLURM_JOB_ID"]}.{os.environ.get("SLURM_STEP_ID")}'}


def _own_names() -> list[str]:
    """Those by which the other ranks may reach rank 0, best first."""
    roots = [root.rpartition(':')[0].strip('[]')
             for root in os.environ.get('PP_ROOT', '').split(',')]
    names = os.environ.get('MASTER_ADDR'), *roots, os.environ.get('SLURMD_NODENAME')
    return list(dict.fromkeys(name for name in (*names, socket.gethostname()) if name))


def _first_that_answers(names: list[str], number: int) -> str:
    failures = []
    for name in names:
        try:
            socket.create_connection((name, number), _CONNECT_TIMEOUT).close()
            return name
        except OSError as error:
            failures.append(f'{name}: {error}')
    raise BootstrapError(f"cannot reach torch's store at rank 0's port {number} "
                         f"({'; '.join(failures)}); set MASTER_ADDR and MASTER_PORT")


def _local_rank(world: Group) -> int:
    name = struct.pack('256s', socket.gethostname().encode())
    names = bytearray(len(name) * world.size)
    world.allgather(name, names).result()
    return sum(names.startswith(name, len(name) * rank) for rank in range(world.index))


def _agree_on_store(world: Group) -> tuple[Any, str, int]:
    """Returns rank 0's server, or None on other ranks, and the server's host and port."""
    server, announcement = None, bytearray(_ANNOUNCEMENT_SIZE)
    if world.index == 0:
        # torch's own handler shares this server, which has kept the port from other processes.
        server = dist.TCPStore('localhost', int(os.environ.get('MASTER_PORT') or 0), is_master=True,
                               wait_for_workers=False, multi_tenant=True)
        announcement[:] = json.dumps([_own_names(), server.port]).encode().ljust(len(announcement))
    world.broadcast(announcement).result()
    names, number = json.loads(announcement)
    if world.index == 0 or 'MASTER_ADDR' in os.environ:
        return server, os.environ.get('MASTER_ADDR', 'localhost'), number
    return server, _first_that_answers(names, number), number


def set_torchs_variables() -> Any:
    """Sets those that are missing. Returns what must be held until torch has made its store."""
    with Port(**_settings()) as port:
        server, host, number = _agree_on_store(port.world)
        found = {'RANK': port.rank, 'WORLD_SIZE': port.size, 'LOCAL_RANK': _local_rank(port.world),
                 'MASTER_ADDR': host, 'MASTER_PORT': number}
    for name, value in found.items():
        if not os.environ.get(name):
            os.environ[name] = str(value)
    return server
