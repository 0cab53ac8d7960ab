# mypy: disable-error-code="import"
"""send and recv, matched by source and tag.

A send is a call, which the receiver answers once it has matched a receive and has the bytes. So a
send ends only after its receive was posted, as on Gloo. A short tensor travels in the call. For a
long one the call has a region's handle, and the receiver gets the bytes straight into its tensor.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import struct
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from .. import ArgumentError, CanceledError, Error, Future, Parcel, PeerLostError, Port, _core
from .._buffer import Buffer, view_of

T = TypeVar('T')

_HEADER = struct.Struct('<qq')  # The tag and the size.
_LONGEST_EAGER = 32 * 1024


class Transfer:
    """A send or a receive."""

    def __init__(self, peer: int | None) -> None:
        self.peer = peer  # None for a receive from any rank, until it is matched.
        self.cancel: Callable[[], object] = lambda: None
        self._is_done = False
        self._error: Exception | None = None

    def done(self) -> bool:
        return self._is_done

    def result(self) -> None:
        if self._error is not None:
            raise self._error

    def end(self, error: Exception | None) -> None:
        self._error, self._is_done = error, True
        self.cancel = lambda: None


class Receive(Transfer):
    def __init__(self, peer: int | None, tag: int, into: Buffer) -> None:
        super().__init__(peer)
        self.tag = tag
        self.into = into


class Messages:
    def __init__(self, port: Port) -> None:
        self._port = port
        self._send = port.action(self._on_send, name='torch.send')
        self._fail = port.action(self._on_failure, name='torch.failure')
        self._run_posts = port.action(self._on_run_posts, name='torch.run_posts')
        self._posts: deque[tuple[Callable[[], object], concurrent.futures.Future[Any]]] = deque()
        port.on_peer_lost(self._on_loss)
        self._lock = threading.Lock()
        # By tag, oldest first.
        self._posted: dict[int, deque[Receive]] = {}
        self._unexpected: dict[int, deque[Parcel]] = {}
        # The peer and tag of each send that was canceled. The peer may still receive that send, and
        # would then take it for the next send with that tag.
        self._canceled: set[tuple[int, int]] = set()
        self._gone: dict[int, PeerLostError] = {}
        self._death: PeerLostError | None = None
        # The program's tags are not negative. Each monitored barrier has a negative one of its own.
        self._barrier_tag = 0

    def next_barrier_tag(self) -> int:
        self._barrier_tag -= 1
        return self._barrier_tag

    # ---- Posting without waiting for the peer ----

    def _post(self, post: Callable[[], T]) -> T:
        """A post waits while the peer is too far behind, and a stopped peer never catches up. In a
        handler the library queues the operation instead, so this rank then calls itself."""
        with contextlib.suppress(BlockingIOError):
            return _core.try_post(post)
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._posts.append((post, outcome))
        self._run_posts.call(self._port.rank).result()
        return outcome.result()

    def _on_run_posts(self, _: Parcel) -> None:
        while self._posts:
            post, outcome = self._posts.popleft()
            try:
                outcome.set_result(post())
            except Exception as error:
                outcome.set_exception(error)

    # ---- Sending ----

    def send(self, data: Buffer, peer: int, tag: int) -> Transfer:
        transfer, size = Transfer(peer), view_of(data).nbytes
        if (peer, tag) in self._canceled:
            transfer.end(CanceledError(f'an earlier send to rank {peer} with the tag {tag} has '
                                       f'timed out, and may yet be received'))
            return transfer
        header = _HEADER.pack(tag, size)
        if size <= _LONGEST_EAGER:
            call = self._post(lambda: self._send.call(peer, header, data))
            call.add_done_callback(lambda _: transfer.end(call.exception()))
        else:
            region = self._port.expose(data)

            def revoke(_: object) -> None:
                try:
                    region.revoke().add_done_callback(lambda _: transfer.end(call.exception()))
                except Error:  # The port is closing.
                    transfer.end(call.exception())

            try:
                call = self._post(lambda: self._send.call(peer, header + region.handle))
            except BaseException:
                region.revoke()
                raise
            call.add_done_callback(revoke)

        def cancel() -> None:
            self._canceled.add((peer, tag))
            call.cancel()

        if not transfer.done():
            transfer.cancel = cancel
        return transfer

    # ---- Matching ----

    def receive(self, into: Buffer, peer: int | None, tag: int) -> Receive:
        receive = Receive(peer, tag, into)
        with self._lock:
            waiting = self._unexpected.get(tag, deque())
            parcel = next((parcel for parcel in waiting if peer in (None, parcel.source)), None)
            if parcel is not None:
                waiting.remove(parcel)
                if not waiting:
                    del self._unexpected[tag]
            elif error := self._why_hopeless(receive):
                receive.end(error)
            else:
                receive.cancel = lambda: self._fail_posted(
                    lambda other: CanceledError('it was canceled') if other is receive else None)
                self._posted.setdefault(tag, deque()).append(receive)
        if parcel is not None:
            self._take(parcel, receive)
        return receive

    def _on_send(self, parcel: Parcel) -> None:
        tag, _ = _HEADER.unpack_from(parcel.data)
        parcel.defer()
        with self._lock:
            posted = self._posted.get(tag, deque())
            receive = next((each for each in posted if each.peer in (None, parcel.source)), None)
            if receive is None:
                self._unexpected.setdefault(tag, deque()).append(parcel)
                return
            self._unpost(receive)
        self._take(parcel, receive)

    def _unpost(self, receive: Receive) -> None:
        self._posted[receive.tag].remove(receive)
        if not self._posted[receive.tag]:
            del self._posted[receive.tag]

    def _take(self, parcel: Parcel, receive: Receive) -> None:
        _, size = _HEADER.unpack_from(parcel.data)
        receive.peer = parcel.source

        def end(error: Exception | None) -> None:
            with contextlib.suppress(Error):  # The sender may be gone.
                if error is None:
                    self._post(parcel.reply)
                else:
                    parcel.refuse(str(error))
                self._port.try_flush()
            receive.end(error)

        def end_with(get: Future[None]) -> None:
            end(get.exception())

        try:
            into = view_of(receive.into)
            if size > into.nbytes:
                raise ArgumentError(f'rank {parcel.source} sent {size} bytes, but the tensor that '
                                    f'receives them has only {into.nbytes}')
            if size > _LONGEST_EAGER:
                remote = self._port.remote(parcel.data[_HEADER.size:])
                self._post(lambda: remote.get(into[:size])).add_done_callback(end_with)
                return
        except (Error, MemoryError) as error:
            end(error)
            return
        into[:size] = parcel.chunks[0]
        end(None)

    # ---- Ranks that are gone ----

    def _why_hopeless(self, receive: Receive) -> Exception | None:
        if receive.peer is not None:
            return self._gone.get(receive.peer)
        # A rank that has left in order has sent all that it meant to, and the others may yet send.
        if self._death is None and self._gone and len(self._gone) == self._port.size - 1:
            return PeerLostError('every other rank has left the group')
        return self._death

    def _fail_posted(self, why: Callable[[Receive], Exception | None]) -> None:
        with self._lock:
            for receive in [each for posted in self._posted.values() for each in posted]:
                if error := why(receive):
                    self._unpost(receive)
                    receive.end(error)
        self._port.wake()

    def _on_loss(self, peer: int, error: PeerLostError) -> None:
        self._gone[peer] = error
        if not error.has_left:
            self._death = error
        self._fail_posted(self._why_hopeless)

    def _on_failure(self, parcel: Parcel) -> None:
        self._death = PeerLostError(f'rank {parcel.source} has failed')
        self._fail_posted(self._why_hopeless)

    def announce_failure(self) -> None:
        """Tells the others that this rank is about to leave before its work is done."""
        for peer in range(self._port.size):
            with contextlib.suppress(Error):
                if peer != self._port.rank:
                    self._post(lambda: self._fail.post(peer))

    def cancel_all(self) -> None:
        self._fail_posted(lambda _: CanceledError('the process group was destroyed'))
