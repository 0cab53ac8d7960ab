"""Who takes part, and the command line that starts each."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from running import Command

OURS = 'parcelport'
UCX, NEWEST_UCX, OPEN_MPI, MPICH = PEERS = 'UCX', 'newest UCX', 'Open MPI', 'MPICH'
FABRIC, MACHINE = FLOORS = 'bare libfabric', 'bare machine'
PROVIDERS = 'shm', 'tcp'


@dataclass(frozen=True)
class Contender:
    name: str
    provider: str
    setup: str  # What tells it from the others of its name.
    command: Command  # Empty if it is absent.
    is_tuned: bool = False
    build: Path = Path()
    table: str = ''

    def __str__(self) -> str:
        return ', '.join(filter(None, (self.provider, self.name, self.setup)))


@dataclass(frozen=True)
class Field:
    """Makes the contenders of one provider. `settings` are environment variables."""
    build: Path
    provider: str
    newest_ucx: Optional[Path] = None  # The folder with its libucp.so.0.
    table: str = ''  # Tables share no runs, since theirs differ in length and are minutes apart.
    ranks: int = 2  # More than two are taken to outnumber the cores, so they are unbound and yield.

    def contender(self, name: str, launcher: Command, program: str, settings: Command,
                  transport: Command = ()) -> Contender:
        """`program` is a path in the build folder, and its arguments."""
        path, *arguments = program.split()
        setup = ' '.join((Path(path).name, *arguments, *settings))
        is_present = (self.build / path).exists() and (name != NEWEST_UCX or self.newest_ucx)
        command = 'env', *transport, *settings, *launcher, str(self.build / path), *arguments
        return Contender(name, self.provider, setup, command if is_present else (),
                         is_tuned=name in PEERS and bool(settings), build=self.build,
                         table=self.table)

    def pprun(self, ranks: int) -> Command:
        return (str(self.build / 'bin/pprun'), '-n', str(ranks), '--provider', self.provider,
                '--bind', 'core' if ranks == 2 else 'none')

    def ours(self, *settings: str, program: str = 'bench/ours') -> Contender:
        return self.contender(OURS, self.pprun(self.ranks), program, settings)

    def bare(self, name: str) -> Contender:
        return self.contender(name, (), 'bench/' + name.replace(' ', '_'), ())

    def ucx_transport(self) -> Command:
        return 'UCX_TLS=' + ('sm,self' if self.provider == 'shm' else 'tcp'), 'UCX_NET_DEVICES=lo'

    def ucx(self, name: str, interface: str, *settings: str) -> Contender:
        # UCX keeps its ABI, so one program serves every version from the one that it was built on.
        library = (f'LD_LIBRARY_PATH={self.newest_ucx}',) if name == NEWEST_UCX else ()
        return self.contender(name, (), f'bench/ucx {interface}', settings,
                              (*self.ucx_transport(), *library))

    def open_mpi(self, *settings: str, program: str = 'bench/open_mpi') -> Contender:
        transport, windows = ('vader', 'sm,rdma') if self.provider == 'shm' else ('tcp', 'pt2pt')
        binding = 'core' if self.ranks == 2 else 'none --oversubscribe --mca mpi_yield_when_idle 1'
        return self.contender(OPEN_MPI, (
            shutil.which('mpirun.openmpi') or 'mpirun', '-n', str(self.ranks),
            '--bind-to', *binding.split(),
            *(['--allow-run-as-root'] if os.geteuid() == 0 else []),
            '--mca', 'pml', 'ob1', '--mca', 'btl', f'self,{transport}', '--mca', 'osc', windows,
            '--mca', 'btl_tcp_if_include', 'lo', '--mca', 'oob_tcp_if_include', 'lo',
        ), program, settings)

    def mpich(self, program: str = 'bench/mpich') -> Contender:
        """Debian's runs on UCX. On tcp it must also be told that its ranks share no memory."""
        apart = ('MPIR_CVAR_NOLOCAL=1',) if self.provider == 'tcp' else ()
        return self.contender(MPICH, (
            'mpiexec.hydra', '-n', str(self.ranks), '-launcher', 'fork',
            '-bind-to', 'core' if self.ranks == 2 else 'none',
            '-hosts', '127.0.0.1', '-localhost', '127.0.0.1',
        ), program, (), (*self.ucx_transport(), *apart))

    def mpis(self, program: str = 'bench/{}') -> list[Contender]:
        return [self.open_mpi(program=program.format('open_mpi')),
                self.mpich(program.format('mpich'))]

    def ucxs(self, interface: str) -> list[Contender]:
        return [self.ucx(name, interface) for name in (UCX, NEWEST_UCX)]

    def tuned_peers(self) -> list[Contender]:
        """Settings that beat a peer's defaults at some size above a page."""
        if self.provider == 'shm':
            ucx: Command = ('UCX_RNDV_THRESH=inf',)
            open_mpi: Command = ('OMPI_MCA_btl_vader_single_copy_mechanism=none',)
        else:
            ucx = ('UCX_RNDV_THRESH=256k', 'UCX_RNDV_SCHEME=put_zcopy',
                   'UCX_TCP_TX_SEG_SIZE=128k', 'UCX_TCP_RX_SEG_SIZE=128k')
            open_mpi = ('OMPI_MCA_btl_tcp_eager_limit=262144',
                        'OMPI_MCA_btl_tcp_max_send_size=1048576')
        return [self.ucx(UCX, 'tag', *ucx), self.ucx(NEWEST_UCX, 'tag', *ucx),
                self.ucx(NEWEST_UCX, 'am', 'UCX_PROTO_ENABLE=n'), self.open_mpi(*open_mpi)]
