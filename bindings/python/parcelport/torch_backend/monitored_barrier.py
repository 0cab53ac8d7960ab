"""A barrier in which rank 0 names the ranks that have not arrived."""

import time
from collections.abc import Callable

from .. import Error, TimedOutError
from .engine import Engine
from .messages import Transfer

_PASSED, _FAILED = b'\1', b'\0'


def _failure(engine: Engine, transfer: Transfer, deadline: float) -> Exception | None:
    try:
        engine.wait_until(transfer.done, max(deadline - time.monotonic(), 0))
        transfer.result()
    except Error as error:
        transfer.cancel()
        return error
    return None


def _try(post: Callable[[], Transfer]) -> Transfer:
    try:
        return post()
    except Error as error:
        transfer = Transfer(None)
        transfer.end(error)
        return transfer


def _follow(engine: Engine, tag: int, seconds: float) -> None:
    # Rank 0 may arrive late, and its timeout starts only then.
    deadline = time.monotonic() + max(seconds, engine.timeout)
    verdict = engine.messages.receive(bytearray(1), 0, tag)
    _try(lambda: engine.messages.send(b'', 0, tag))
    error = _failure(engine, verdict, deadline)
    if error is not None or verdict.into != _PASSED:
        raise RuntimeError(f'Rank {engine.rank} successfully reached monitoredBarrier, but '
                           f'received errors while waiting for send/recv from rank 0. Please check '
                           f'rank 0 logs for the faulty rank.') from error


def _lead(engine: Engine, tag: int, seconds: float, wait_all_ranks: bool) -> None:
    deadline, limit = time.monotonic() + seconds, f'{round(seconds * 1000)} ms'
    arrivals = {rank: engine.messages.receive(bytearray(), rank, tag)
                for rank in range(1, engine.size)}
    missing = {rank: error for rank, arrival in arrivals.items()
               if (error := _failure(engine, arrival, deadline))}
    # Nothing waits for the ranks that are missing, which get the verdict if they come later.
    verdicts = {rank: _try(lambda: engine.messages.send(_FAILED if missing else _PASSED, rank, tag))
                for rank in arrivals}
    deadline = time.monotonic() + engine.timeout
    for rank, verdict in verdicts.items():
        if rank not in missing:
            _failure(engine, verdict, deadline)
    if not missing:
        return
    first = min(missing)
    if seconds == 0 and isinstance(missing[first], TimedOutError):
        raise RuntimeError(f'Rank 0 timed out in monitoredBarrier after {limit}.')
    who = f'Ranks {", ".join(map(str, missing))}' if wait_all_ranks else f'Rank {first}'
    raise RuntimeError(f'[Rank 0]: {who} failed to pass monitoredBarrier in {limit}') \
        from missing[first]


def monitored_barrier(engine: Engine, seconds: float, wait_all_ranks: bool) -> None:
    """Its errors have the words of Gloo's, which programs search their logs for."""
    tag = engine.messages.next_barrier_tag()
    if engine.rank == 0:
        _lead(engine, tag, seconds, wait_all_ranks)
    else:
        _follow(engine, tag, seconds)
