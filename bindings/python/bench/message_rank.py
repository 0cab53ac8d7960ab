"""One of two processes that exchange messages through parcelport, mpi4py or pyzmq.

usage: message_rank.py CONTENDER SECONDS

Rank 0 prints the median seconds for one message of each kind of work, as JSON. Every message is
sent by one call from Python, and reaches one call or handler in Python.
"""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import parcelport

numpy: Any = importlib.import_module('numpy')

RUNS = 5
# The messages of one run of each kind of work, for each second that it may take.
COUNTS = {'rate': 400_000, 'round trip': 40_000, 'array': 100}
SMALL = bytes(8)
ARRAY, LANDING = numpy.arange(2 << 20, dtype='f8'), numpy.zeros(2 << 20)

Works = dict[str, Callable[[int], object]]


def measure(works: Works, rank: int) -> None:
    medians = {}
    for name, work in works.items():
        count, times = max(1, int(COUNTS[name.partition(',')[0]] * float(sys.argv[2]))), []
        for _ in range(1 + RUNS):
            start = time.perf_counter()
            work(count)
            times.append((time.perf_counter() - start) / count)
        medians[name] = statistics.median(times[1:])
    if rank == 0:
        print(json.dumps(medians))


def with_parcelport() -> None:
    port, received = parcelport.Port(), 0

    def count_it(parcel: parcelport.Parcel) -> None:
        nonlocal received
        received += 1

    def landing(source: int, size: int) -> Any:
        return LANDING

    note = port.action(count_it)
    fill = port.action(count_it, name='fill', into=landing)
    echo = port.action(lambda parcel: SMALL, name='echo')

    def stream(action: parcelport.Action, data: Any) -> Callable[[int], None]:
        def work(count: int) -> None:
            send = action.send
            for _ in range(count):
                send(1, data)
            echo.call(1).result()
        return work

    def round_trips(count: int) -> None:
        call = echo.call
        for _ in range(count):
            call(1, SMALL).result()

    with port:
        if port.rank == 0:
            measure({'rate': stream(note, SMALL), 'round trip': round_trips,
                     'array': stream(fill, ARRAY), 'array, fresh': stream(note, ARRAY)}, 0)
    assert port.rank == 0 or (received > 0 and (LANDING == ARRAY).all())


def with_mpi4py() -> None:
    mpi: Any = importlib.import_module('mpi4py.MPI')
    rank, send, receive = mpi.COMM_WORLD.rank, mpi.COMM_WORLD.Send, mpi.COMM_WORLD.Recv
    # Naming the type spares mpi4py a look at the buffer's format.
    small, inbox = [SMALL, mpi.BYTE], [bytearray(SMALL), mpi.BYTE]

    def stream(data: Any, into: Any) -> Callable[[int], None]:
        def work(count: int) -> None:
            if rank == 0:
                for _ in range(count):
                    send(data, 1)
                receive(inbox, 1)
            else:
                for _ in range(count):
                    receive(into, 0)
                send(small, 0)
        return work

    def round_trips(count: int) -> None:
        if rank == 0:
            for _ in range(count):
                send(small, 1)
                receive(inbox, 1)
        else:
            for _ in range(count):
                receive(inbox, 0)
                send(small, 0)

    measure({'rate': stream(small, inbox), 'round trip': round_trips,
             'array': stream(ARRAY, LANDING)}, rank)
    assert rank == 0 or (LANDING == ARRAY).all()


def with_pyzmq() -> None:
    zmq: Any = importlib.import_module('zmq')
    rank, address = int(os.environ['PP_RANK']), os.environ['ZMQ_ADDRESS']
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        (socket.connect if rank else socket.bind)(address)
        send, receive = socket.send, socket.recv

        def stream(data: Any, copy: bool) -> Callable[[int], None]:
            def work(count: int) -> None:
                if rank == 0:
                    for _ in range(count):
                        send(data, 0, copy)
                    receive()
                else:
                    for _ in range(count):
                        receive(0, copy)
                    send(SMALL)
            return work

        def round_trips(count: int) -> None:
            for _ in range(count):
                if rank == 0:
                    send(SMALL)
                receive()
                if rank == 1:
                    send(SMALL)

        COUNTS['round trip'] //= 20
        measure({'rate': stream(SMALL, True), 'round trip': round_trips,
                 'array, fresh': stream(ARRAY, False)}, rank)


if __name__ == '__main__':
    {'parcelport': with_parcelport, 'mpi4py': with_mpi4py, 'pyzmq': with_pyzmq}[sys.argv[1]]()
