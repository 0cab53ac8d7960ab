"""Runs a test on ranks that have a default process group."""

import functools
import os
from datetime import timedelta

# Before torch starts any thread, which a fork would not have.
os.environ |= {'OMP_NUM_THREADS': '1', 'GLOO_SOCKET_IFNAME': 'lo'}

import torch.distributed as dist  # noqa: E402

from .ranks import PATIENCE, flag, on_ranks  # noqa: E402


def join(rank, backend='parcelport', seconds=PATIENCE):
    dist.init_process_group(backend, f'file://{flag("store")}', timedelta(seconds=seconds),
                            int(os.environ['PP_SIZE']), rank)


def in_process_group(size, providers=('shm',), killed=()):
    """A decorator for a test method that takes the rank."""
    def decorate(test):
        @on_ranks(size, providers, killed)
        @functools.wraps(test)
        def run(self, rank):
            join(rank)
            test(self, rank)
            if dist.is_initialized():
                dist.destroy_process_group()
        return run
    return decorate
