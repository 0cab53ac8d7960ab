"""What is compared with what: the rows of the tables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Optional

from contenders import FABRIC, MACHINE, Contender, Field

KIB, MIB = 1 << 10, 1 << 20
TIME_UNITS = {'ms': 1e3, 'µs': 1e6, 'ns': 1e9}


@dataclass(frozen=True)
class Case:
    """As workload.h describes it."""
    workload: str
    size: int = 8
    window: int = 0
    offsets: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        return ' '.join(map(str, (self.workload, self.size, self.window, *self.offsets)))


@dataclass(frozen=True)
class Entry:
    contender: Contender
    case: Case

    @cached_property
    def key(self) -> str:
        return f'{self.contender.table}: {self.contender}: {self.case}'


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    unit: str
    ours: Entry
    peers: list[Entry]
    floors: tuple[Entry, ...] = ()

    def entries(self) -> list[Entry]:
        return [self.ours, *self.peers, *self.floors]

    def figure(self, seconds: float) -> float:
        if self.unit in TIME_UNITS:
            return seconds * TIME_UNITS[self.unit]
        return (1e-6 if self.unit == 'M/s' else self.ours.case.size / MIB) / seconds


def entries(contenders: Iterable[Contender], case: Case) -> list[Entry]:
    return [Entry(contender, case) for contender in contenders]


def peers_for(field: Field, case: Case) -> list[Entry]:
    """Each peer in every way that might be its fastest."""
    peers = field.ucxs('tag') + field.mpis()
    if not case.workload.startswith('put'):
        peers += field.ucxs('am')
    if case.workload.startswith(('stream', 'put')):
        peers += field.mpis('bench/{} blocking')
    if case.size > 4 * KIB:
        peers += field.tuned_peers()
    return entries(peers, case)


def main_rows(field: Field) -> list[Row]:
    is_shm = field.provider == 'shm'
    machine, fabric = field.bare(MACHINE), field.bare(FABRIC)

    def row(name: str, unit: str, case: Case, limit: Optional[str] = None) -> Row:
        """`limit` is the bare machine's workload on shm. On tcp it does the same as the rest."""
        floors = [] if is_shm else [Entry(machine, case)]
        if is_shm and limit:
            floors = [Entry(machine, replace(case, workload=limit))]
        if not is_shm and case in (small, large):
            floors.append(Entry(fabric, case))
        return Row(f'{field.provider}, {name}', unit, Entry(field.ours(), case),
                   peers_for(field, case), tuple(floors))

    small, large, put = Case('latency'), Case('stream', MIB), Case('put')
    latency = row('8 B latency', 'µs', small, 'cache_line')
    on_fabric = Row('tcp, 8 B latency, to bare libfabric', 'µs', latency.ours,
                    [Entry(fabric, small)])
    return [
        latency,
        *([] if is_shm else [on_fabric]),
        row('64 KiB latency', 'µs', Case('latency', 64 * KIB)),
        row('8 B rate, windows of 64', 'M/s', Case('stream', window=64)),
        row('8 B rate, streamed', 'M/s', Case('stream')),
        replace(row('8 B rate, coalesce=off', 'M/s', Case('stream')),
                ours=Entry(field.ours('PP_COALESCE=off'), Case('stream'))),
        row('1 MiB stream', 'MiB/s', large, 'cross_memory'),
        row('1 MiB stream, every line read', 'MiB/s', Case('stream_read', MIB),
            'cross_memory_read'),
        Row(f'{field.provider}, 8 B put with signal', 'µs', Entry(field.ours(), put),
            peers_for(field, put) + peers_for(field, Case('put_own'))),
    ]


def other_rows(field: Field) -> list[Row]:
    ours = field.ours()

    def row(name: str, case: Case, peers: list[Entry]) -> Row:
        return Row(f'{field.provider}, {name}', 'µs', Entry(ours, case), peers)

    put, own, stream, echo = Case('put'), Case('put_own'), Case('stream'), Case('echo', 64 * KIB)
    parcels = [Entry(ours, Case('latency'))]
    return [
        row('64 KiB latency, echoed', echo, peers_for(field, echo)),
        row('8 B put with signal, all on malloc', put, peers_for(field, put)),
        row('8 B put with signal, all on own memory', own, peers_for(field, own)),
        row('8 B put with signal, to a parcel', put, parcels),
        row('8 B put with signal on pp_alloc, to a parcel', own, parcels),
        row('8 B call, to a parcel', Case('call'), parcels),
        Row(f'{field.provider}, 8 B rate with threads=multi, to single', 'M/s',
            Entry(field.ours('PP_THREADS=multi'), stream), [Entry(ours, stream)]),
        *(row(f'collective: {name}', case, entries(field.mpis(), case)) for name, case in (
            ('barrier', Case('barrier', 0)),
            ('8 B allreduce', Case('allreduce')),
            ('16 MiB allreduce', Case('allreduce', 16 * MIB)),
            ('16 MiB broadcast', Case('broadcast', 16 * MIB)))),
    ]


def idle_rows(field: Field) -> list[Row]:
    nothing = Case('progress', 0)
    many = replace(field.contender(field.ours().name, field.pprun(64), 'bench/ours', ()),
                   setup='64 ranks')
    return [Row(f'{field.provider}, empty pp_progress of 64 ranks, to 2', 'ns',
                Entry(many, nothing), [Entry(field.ours(), nothing)])]


def connected_rows(field: Field) -> list[Row]:
    """A connected peer beside a rank."""
    rank = field.ours()
    connected, crowded = (field.ours(program=f'bench/ours connected {idle}') for idle in (0, 1000))

    def row(name: str, unit: str, case: Case) -> Row:
        return Row(f'{field.provider}, {name}', unit, Entry(connected, case), [Entry(rank, case)])

    call = Case('call')
    return [
        row('8 B latency', 'µs', Case('latency')),
        row('8 B call, one way', 'µs', call),
        row('8 B calls, 64 in flight', 'M/s', Case('calls', window=64)),
        row('8 B rate, streamed', 'M/s', Case('stream')),
        row('1 MiB stream', 'MiB/s', Case('stream', MIB)),
        row('1 MiB gets, 4 in flight', 'MiB/s', Case('gets', MIB, 3)),
        Row(f'{field.provider}, 8 B call beside 1,000 idle clients, to none', 'µs',
            Entry(crowded, call), [Entry(connected, call)]),
        Row(f'{field.provider}, connect, call and disconnect', 'ms',
            Entry(connected, Case('connect')), []),
    ]
