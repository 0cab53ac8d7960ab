"""The rows for work that is a step aside from the usual benchmarks. All are times."""

from dataclasses import replace

from contenders import Field
from rows import KIB, MIB, Case, Entry, Row, entries, peers_for
from sweep import size_text

RXM = 'ofi:tcp;ofi_rxm'
CLASSIC = 'PP_MAX_FRAME_SIZE=4K', 'PP_RENDEZVOUS_THRESHOLD=4K'


def untuned_rows(field: Field) -> list[Row]:
    def row(name: str, case: Case, peers_case: Case | None = None, unit: str = 'µs') -> Row:
        return Row(f'{field.provider}, {name}', unit, Entry(field.ours(), case),
                   entries(field.mpis(), peers_case or case))

    threads, epoll = Case('threads'), Case('epoll')
    return [
        *(row(f'512 pages of {size_text(size)}, {name}', Case(workload, size), Case('pages', size))
          for size in (4 * KIB, 16 * KIB)
          for name, workload in (('a parcel', 'pages'), ('pp_put_many', 'put_pages'),
                                 ('pp_get_many', 'get_pages'))),
        row('64 calls in flight, each', Case('calls', window=64), unit='ns'),
        # An open window slows an MPI's other work, so the gets have processes of their own.
        *(Row(f'{field.provider}, {size_text(get.size)} get', 'µs', Entry(field.ours(), get),
              entries(field.mpis('bench/{} blocking'), get))
          for get in (Case('get', size) for size in (8, 64 * KIB, 4 * MIB))),
        *(row(f'{size_text(size)} latency, cold', Case('cold', size))
          for size in (16 * KIB, 256 * KIB, 8 * MIB)),
        row('mixed stream up to 16 KiB, each', Case('mixed', 16 * KIB), unit='ns'),
        Row(f'{field.provider}, stream from two threads, each', 'ns',
            Entry(field.ours('PP_THREADS=multi'), threads),
            entries(field.mpis('bench/{} threads'), threads)),
        row('8 B latency in pp_wait', Case('wait'), Case('latency')),
        Row(f'{field.provider}, 8 B latency in epoll', 'µs', Entry(field.ours(), epoll),
            entries(field.ucxs('epoll'), epoll)),
        *(rxm_rows(field) if field.provider == 'tcp' else []),
    ]


def rxm_rows(field: Field) -> list[Row]:
    ours = replace(replace(field, provider=RXM).ours(), provider=field.provider, setup=RXM)
    return [Row(f'tcp, {name} on {RXM}', unit, Entry(ours, case),
                [peer for peer in peers_for(field, case) if not peer.contender.is_tuned])
            for name, unit, case in (('8 B latency', 'µs', Case('latency')),
                                     ('64 KiB latency', 'µs', Case('latency', 64 * KIB)),
                                     ('1 MiB stream, each', 'µs', Case('stream', MIB)))]


def keeping_rows(field: Field) -> list[Row]:
    """Kept and queued parcels beside handled ones."""
    ours = field.ours()
    return [Row(f'{field.provider}, {size_text(size)} {workload}', 'ns',
                Entry(ours, Case(workload, size)), [Entry(ours, Case('handled', size))])
            for size in (8, 4 * KIB, 64 * KIB, MIB) for workload in ('kept', 'queued')
            if (size, workload) != (8, 'kept')]


def classic_rows(field: Field) -> list[Row]:
    """Frames of 4 KiB and RMA for all that is larger, beside the default protocol."""
    return [Row(f'{field.provider}, {name}', unit, Entry(field.ours(*CLASSIC), case),
                [Entry(field.ours(), case)])
            for name, unit, case in (('8 B latency', 'µs', Case('latency')),
                                     ('16 KiB latency', 'µs', Case('latency', 16 * KIB)),
                                     ('8 B stream, each', 'ns', Case('stream')),
                                     ('16 KiB stream, each', 'µs', Case('stream', 16 * KIB)),
                                     ('1 MiB stream, each', 'µs', Case('stream', MIB)))]
