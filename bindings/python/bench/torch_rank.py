# mypy: disable-error-code="import"
"""One rank that times all_reduce, or a step of DDP, on Gloo and on parcelport in turn.

usage: torch_rank.py allreduce SECONDS BYTES... | ddp SECONDS

Rank 0 prints each work's median seconds on each backend, as JSON.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

RUNS = 5


def seconds_for(work: Callable[[], object], count: int) -> float:
    """For one call, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(count):
        work()
    seconds = torch.tensor([(time.perf_counter() - start) / count], dtype=torch.float64)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds)


def compare(works: dict[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    counts = {}
    for name, work in works.items():
        seconds_for(work, 1)
        once = seconds_for(work, 1)
        if once < seconds / 100:
            once = seconds_for(work, 10)
        counts[name] = max(1, int(seconds / RUNS / once))
    runs = [{name: seconds_for(work, counts[name]) for name, work in works.items()}
            for _ in range(RUNS)]
    return {name: statistics.median(run[name] for run in runs) for name in works}


def allreduce(size: int, group: Any) -> Callable[[], object]:
    tensor = torch.ones(size // 4)
    dist.all_reduce(tensor, group=group)
    assert bool((tensor == dist.get_world_size()).all())
    tensor.zero_()
    return lambda: dist.all_reduce(tensor, group=group)


def ddp_step(group: Any) -> Callable[[], object]:
    """25.2 million parameters, and a batch of 16 on each rank."""
    layers = [layer for _ in range(6) for layer in (torch.nn.Linear(2048, 2048), torch.nn.Tanh())]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers),
                                                      process_group=group)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=0.01), torch.randn(16, 2048)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    step()
    return step


def main() -> None:
    kind, seconds, *sizes = sys.argv[1:]
    torch.set_num_threads(1)
    dist.init_process_group('parcelport')
    groups = {'gloo': dist.new_group(backend='gloo'), 'parcelport': dist.group.WORLD}
    if kind == 'ddp':
        results = {'step': compare({name: ddp_step(group) for name, group in groups.items()},
                                   float(seconds))}
    else:
        results = {size: compare({name: allreduce(int(size), group)
                                  for name, group in groups.items()}, float(seconds))
                   for size in sizes}
    if dist.get_rank() == 0:
        print(json.dumps(results))
    dist.destroy_process_group()


if __name__ == '__main__':
    main()
