"""Models train to the same loss as on Gloo."""

import unittest

from .torch_ranks import in_process_group

import torch
import torch._dynamo  # Every rank's optimizer would import it.
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

from .ranks import BOTH_PROVIDERS, die


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, 300), nn.Tanh(), nn.Linear(300, 200), nn.Tanh(),
                         nn.Linear(200, 1))


def train(model, workers=0):
    """Returns the loss of each step. Each rank has data of its own."""
    inputs = torch.randn(16 * 20, 20, generator=torch.Generator().manual_seed(dist.get_rank()))
    batches = DataLoader(TensorDataset(inputs, inputs[:, :3].sum(1, keepdim=True)), 16,
                         num_workers=workers, multiprocessing_context='fork' if workers else None)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.02), []
    for input, target in batches:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(input), target)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


class Training(unittest.TestCase):
    def assert_trains_as_on_gloo(self, wrap, **options):
        ours, gloos = (train(wrap(new_model(), group), **options)
                       for group in (dist.group.WORLD, dist.new_group(backend='gloo')))
        torch.testing.assert_close(ours, gloos, rtol=1e-4, atol=1e-6)
        self.assertLess(ours[-1], ours[0] / 4)
        self.assertNotAlmostEqual(ours[-1], train(new_model())[-1], places=4)

    @in_process_group(3, BOTH_PROVIDERS)
    def test_ddp(self, rank):
        self.assert_trains_as_on_gloo(lambda model, group: DistributedDataParallel(
            model, process_group=group, bucket_cap_mb=0.05))

    @in_process_group(2)
    def test_ddp_with_the_forked_workers_of_a_data_loader(self, rank):
        self.assert_trains_as_on_gloo(
            lambda model, group: DistributedDataParallel(model, process_group=group), workers=2)

    @in_process_group(2)
    def test_ddp_with_hooks_that_chain_futures(self, rank):
        def compressed(model, group):
            model = DistributedDataParallel(model, process_group=group)
            model.register_comm_hook(group, default_hooks.fp16_compress_hook)
            return model

        def low_rank(model, group):
            model = DistributedDataParallel(model, process_group=group)
            model.register_comm_hook(powerSGD_hook.PowerSGDState(group, 4, start_powerSGD_iter=2),
                                     powerSGD_hook.powerSGD_hook)
            return model

        self.assert_trains_as_on_gloo(compressed)
        self.assert_trains_as_on_gloo(low_rank)

    @in_process_group(3)
    def test_fully_shard(self, rank):
        def shard(model, group):
            mesh = DeviceMesh.from_group(group, 'cpu')
            for module in *model[::2], model:
                fully_shard(module, mesh=mesh)
            return model

        self.assert_trains_as_on_gloo(shard)

    @in_process_group(2)
    def test_fully_sharded_data_parallel(self, rank):
        self.assert_trains_as_on_gloo(lambda model, group: FullyShardedDataParallel(
            model, group, device_id=torch.device('cpu')))

    @in_process_group(4)
    def test_a_mesh_of_two_dimensions(self, rank):
        mesh, whole = init_device_mesh('cpu', (2, 2)), torch.arange(36.).view(6, 6)
        left = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
        right = distribute_tensor(whole, mesh, [Replicate(), Shard(0)])
        torch.testing.assert_close((left @ right).full_tensor(), whole @ whole)

    @in_process_group(2, killed=[1])
    def test_a_dead_rank_fails_the_backward_pass(self, rank):
        model = DistributedDataParallel(new_model())
        loss = model(torch.ones(1, 20)).sum()
        dist.barrier()
        if rank == 1:
            die()
        self.assertRaisesRegex(RuntimeError, 'rank 1 is lost', loss.backward)
