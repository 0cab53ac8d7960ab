"""A script as it would be written for torchrun and Gloo, but for the backend's name."""

import os
import sys

import torch
import torch.distributed as dist

dist.init_process_group('parcelport')
rank = dist.get_rank()
assert rank == int(os.environ['RANK']) and dist.get_world_size() == int(os.environ['WORLD_SIZE'])
total = torch.tensor([rank + 1, int(os.environ['LOCAL_RANK'])])
dist.all_reduce(total)
if rank == 0:
    print('total', total.tolist(), flush=True)

if 'raise' in sys.argv:
    if rank == 1:
        raise KeyError('rank 1 gives up')
    try:
        dist.recv(total)
    except RuntimeError as error:
        print('caught', error, flush=True)
elif 'abandon' in sys.argv:
    dist.irecv(total, (rank + 1) % dist.get_world_size())
else:
    dist.destroy_process_group()
