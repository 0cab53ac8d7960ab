"""Prints the longest time from SIGINT to KeyboardInterrupt in each blocking call, as JSON.

Rank 1 never makes progress, so each of rank 0's calls blocks. Rank 0 has a port for each call.
"""

import contextlib
import json
import os
import signal
import threading
import time
from collections.abc import Callable

from parcelport import Action, Error, Port

LARGE = bytes(1 << 24)
CALLS: dict[str, Callable[[Port, Action], object]] = {
    'wait': lambda port, action: port.wait_until(lambda: False),
    'result': lambda port, action: action.call(1).result(),
    'send': lambda port, action: action.send(1, LARGE),
    'quiesce': lambda port, action: port.quiesce(),
    'close': lambda port, action: port.close(),
}
PAUSES = 0.045, 0.055, 0.065, 0.081


def delay_of(block: Callable[[], object], pause: float) -> float:
    sent = 0.0

    def press_ctrl_c() -> None:
        nonlocal sent
        sent = time.perf_counter()
        os.kill(os.getpid(), signal.SIGINT)

    try:
        threading.Timer(pause, press_ctrl_c).start()
        block()
    except KeyboardInterrupt:
        return time.perf_counter() - sent
    raise AssertionError('the call did not block')


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    longest = dict.fromkeys(CALLS, 0.0)
    ports = []
    for name, call in CALLS.items():
        for pause in PAUSES:
            ports.append(port := Port())
            action = port.action(lambda parcel: None, name='nothing')
            port.start()
            if port.rank == 0:
                longest[name] = max(longest[name], delay_of(lambda: call(port, action), pause))
    if port.rank == 0:
        print(json.dumps(longest), flush=True)
    else:
        time.sleep(0.5)
    for port in ports:
        with contextlib.suppress(Error):
            port.leave(0)


if __name__ == '__main__':
    main()
