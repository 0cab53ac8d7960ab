# mypy: disable-error-code="import"
"""Makes "parcelport" a backend of torch.distributed.

torch runs `register` when it is imported, through an entry point. So this module stands outside the
package: a program that never asks for the backend does not load the library.
"""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlparse

# What shows that pprun, srun or an MPI's launcher has started this process.
_LAUNCHER_VARIABLES = 'PP_RANK', 'SLURM_STEP_NUM_TASKS', 'PMIX_RANK', 'PMI_RANK', 'PMI_ID'
_is_registered = False


def _create_process_group(options: Any, backend_options: object) -> Any:
    import torch
    if [int(part) for part in torch.__version__.split('.')[:2]] < [2, 14]:
        raise RuntimeError(f'the backend "parcelport" needs torch 2.14 or later, and this is '
                           f'{torch.__version__}')
    from parcelport.torch_backend.process_group import create
    return create(options)


def _lacks_torchs_variables(url: str) -> bool:
    given = parse_qs(urlparse(url).query)
    return not all(os.environ.get(name) or name.lower() in given
                   for name in ('RANK', 'WORLD_SIZE', 'MASTER_ADDR', 'MASTER_PORT'))


def _extend_rendezvous(handlers: dict[str, Any]) -> None:
    """Steps in only where torch's own env:// would fail for want of a variable."""
    torchs_handler = handlers['env']

    def rendezvous(url: str, **options: Any) -> Iterator[Any]:
        server = None
        if any(name in os.environ for name in _LAUNCHER_VARIABLES) and _lacks_torchs_variables(url):
            from parcelport.torch_backend.launchers import set_torchs_variables
            server = set_torchs_variables()
        for result in torchs_handler(url, **options):
            del server
            yield result

    handlers['env'] = rendezvous


def register() -> None:
    global _is_registered
    import torch.distributed as dist
    if _is_registered or not dist.is_available():
        return
    _is_registered = True
    dist.Backend.register_backend('parcelport', _create_process_group, extended_api=True,
                                  devices=['cpu'])
    from torch.distributed.rendezvous import _rendezvous_handlers
    _extend_rendezvous(_rendezvous_handlers)

    # Many scripts read these before they call init_process_group.
    if 'PP_LOCAL_RANK' in os.environ and 'RANK' not in os.environ:
        for torchs, ours in (('RANK', 'PP_RANK'), ('WORLD_SIZE', 'PP_SIZE'),
                             ('LOCAL_RANK', 'PP_LOCAL_RANK')):
            if ours in os.environ:
                os.environ.setdefault(torchs, os.environ[ours])
