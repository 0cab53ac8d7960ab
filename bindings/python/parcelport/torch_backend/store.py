# mypy: disable-error-code="import"
"""Starts a port through torch's store."""

import contextlib
import secrets
import time
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from .. import Port


def _lead_session(store: Any, size: int, timeout: timedelta) -> str:
    session, answered, pause = secrets.token_hex(8), 0, 0.0005
    deadline = time.monotonic() + timeout.total_seconds()
    while (joined := 1 + store.add(f'{session}/joined', 0)) < size:
        if time.monotonic() > deadline:
            raise dist.DistStoreError(f'parcelport: only {joined} of {size} ranks joined the '
                                      f'process group within the timeout of {timeout}')
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
        tickets = store.add('tickets', 0)
        for ticket in range(answered + 1, tickets + 1):
            store.set(f'ticket/{ticket}', session)
            pause = 0.0005
        answered = tickets
    return session


def _join_session(store: Any, timeout: timedelta) -> str:
    key = f'ticket/{store.add("tickets", 1)}'
    store.wait([key], timeout)
    session: str = store.get(key).decode()
    store.add(f'{session}/joined', 1)
    return session


def start(port: Port, store: Any, rank: int, size: int, timeout: timedelta) -> None:
    """The store may hold the keys of an earlier group of this name, or of an attempt that failed
    half-way. So each rank draws a ticket, which rank 0 answers with a fresh prefix for the keys."""
    store = dist.PrefixStore('parcelport', store)
    session = _lead_session(store, size, timeout) if rank == 0 else _join_session(store, timeout)
    written: list[str] = []

    def allgather(mine: bytes) -> list[bytes]:
        keys = [f'{session}/{len(written)}/{other}' for other in range(size)]
        store.set(keys[rank], mine)
        written.append(keys[rank])
        store.wait(keys, timeout)
        everyones: list[bytes] = store.multi_get(keys)
        return everyones

    port.start_with(rank, size, allgather)
    # Every rank has read the job's secret by now. Not every kind of store can delete.
    for key in written if rank == 0 else ():
        with contextlib.suppress(RuntimeError):
            store.delete_key(key)
