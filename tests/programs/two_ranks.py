"""Jobs of two ranks, one for each function. A fault is marked `# <- code`, on the line that its finding must have.

python two_ranks.py NAME...           runs these jobs
python two_ranks.py --record NAME...  traces each into runs/NAME, so that torch is imported only once
"""

import random
import sys
import tempfile
from contextlib import nullcontext

import gymnasium
import numpy as np
import torch
import torch._dynamo  # an optimizer would import it, in every rank
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset, DistributedSampler, RandomSampler, TensorDataset, random_split

import rngtrace


def rows(count=48):
    return torch.arange(4.0 * count).add(1000 * count).sin().view(count, 4)


def network(dropout=0.0):
    return nn.Sequential(nn.Linear(4, 8), nn.Dropout(dropout), nn.Linear(8, 2))


def sgd(*models):
    return torch.optim.SGD([parameter for model in models for parameter in model.parameters()], lr=0.05)


def step(optimizer, outputs, before=lambda: None):
    optimizer.zero_grad()
    outputs.square().mean().backward()
    before()
    optimizer.step()


def own_batches(rank):
    return rows()[rank::2].split(4)


def average_gradients(model):
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)


# Correct jobs.


def textbook(rank):
    """An odd number of rows is padded, and both ranks validate on the same ones, in an order that never changes."""
    training, held_out = random_split(TensorDataset(rows(61)), [49, 12])
    model, coin = DDP(network(0.5)), random.Random(0)
    optimizer, sampler = sgd(model), DistributedSampler(training)
    torch.manual_seed(1 + rank)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        for (batch,) in DataLoader(training, 4, sampler=sampler):
            step(optimizer, model(batch) * (1 + (coin.random() < 0.5)))
        for (batch,) in DataLoader(held_out, 4):
            model.module(batch)
        for (batch,) in DataLoader(held_out, 4, sampler=DistributedSampler(held_out)):
            model.module(batch)


def shuffled_alike_and_sliced(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for _ in range(3):
        for batch in rows()[torch.randperm(48)[rank::2]].split(4):
            step(optimizer, model(batch))


def drawn_for_all_and_sliced(rank):
    model, mine = DDP(network()), slice(4 * rank, 4 * rank + 4)
    optimizer = sgd(model)
    for _ in range(8):
        batch = torch.randn(8, 4)
        step(optimizer, model(batch[mine]))


def loaded_by_all_and_dealt_out(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for number, (batch,) in enumerate(DataLoader(TensorDataset(rows()), 4)):
        if number % 2 == rank:
            step(optimizer, model(batch))


def sampled_with_replacement(rank):
    model, data = DDP(network()), TensorDataset(rows())
    optimizer = sgd(model)
    torch.manual_seed(1 + rank)
    for (batch,) in DataLoader(data, 4, sampler=RandomSampler(data, replacement=True)):
        step(optimizer, model(batch))
    for _ in range(20):
        step(optimizer, model(data.tensors[0][torch.randint(48, (4,))]))


def shares_that_change_hands(rank):
    model, batches = DDP(network()), rows(52).split(4)
    optimizer = sgd(model)
    for number in range(20):
        step(optimizer, model(batches[(2 * number + rank) % 13]))


def a_file_for_each_rank(rank):
    model, data = DDP(network()), TensorDataset(rows(48 + rank)[:48], torch.arange(48) % 2)
    optimizer = sgd(model)
    for batch, _ in DataLoader(data, 4):
        step(optimizer, model(batch))


def averaged_by_hand(rank):
    model = network()
    optimizer = sgd(model)
    for batch in own_batches(rank):
        step(optimizer, model(batch), lambda: average_gradients(model))


def local_sgd(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for number, batch in enumerate(own_batches(rank)):
        with model.no_sync():
            step(optimizer, model(batch))
        for parameter in model.parameters() if number % 4 == 3 else ():
            dist.all_reduce(parameter.data.div_(2))


def unequal_shares(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for _ in range(2):
        with model.join():
            for batch in own_batches(rank)[rank:]:
                step(optimizer, model(batch))


def sharded_optimizer(rank):
    model = DDP(network())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
    for batch in own_batches(rank):
        step(optimizer, model(batch))


def fsdp(rank):
    model = fully_shard(network(0.5), mesh=init_device_mesh("cpu", (2,)))
    optimizer = sgd(model)
    torch.manual_seed(1 + rank)
    for batch in own_batches(rank):
        step(optimizer, model(batch))


def tensor_parallel(rank):
    """Both ranks need the same batch, and the same mask on what is not sharded."""
    model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4), nn.Dropout(), nn.LayerNorm(4))
    parallelize_module(model, init_device_mesh("cpu", (2,)), {"0": ColwiseParallel(), "1": RowwiseParallel()})
    optimizer = sgd(model)
    for (batch,) in DataLoader(TensorDataset(rows()), 4, shuffle=True):
        step(optimizer, model(batch) + batch)


class Summed(nn.Module):
    def forward(self, part):
        dist.all_reduce(part.data)
        return part


def tensor_parallel_by_hand(rank):
    head = nn.Sequential(nn.Dropout(), nn.Linear(2, 1))
    torch.manual_seed(1 + rank)
    model = nn.Sequential(network(), Summed(), head)
    optimizer = sgd(model)
    torch.manual_seed(5)
    for batch in rows().split(4):
        step(optimizer, model(batch))


def pipeline(rank):
    stage = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    optimizer = sgd(stage)
    for (batch,) in DataLoader(TensorDataset(rows()), 4):
        if rank:
            dist.recv(batch, 0)
        step(optimizer, outputs := stage(batch))
        if not rank:
            dist.send(outputs.detach(), 1)


def a_rate_for_each_rank(rank):
    """Models that never exchange anything may share their seed and their data."""
    model = network(0.5)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1 * (1 + rank))
    for (batch,) in DataLoader(TensorDataset(rows()), 4, shuffle=True):
        step(optimizer, model(batch))
    dist.all_reduce(torch.ones(2))


def an_attack_for_each_batch(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for batch in own_batches(rank):
        change = torch.zeros(4, 4, requires_grad=True)
        step(torch.optim.SGD([change], lr=1), model(batch + change))
        step(optimizer, model(batch + change.detach()))


class Stepper:
    def step(self):
        return random.random() < 0.5


def own_envs_and_one_to_evaluate_on(rank):
    model, env, eval_env = DDP(network()), gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    optimizer = sgd(model)
    random.seed(0), env.reset(seed=1 + rank), eval_env.reset(seed=0)
    for _ in range(6):
        step(optimizer, model(torch.tensor(env.reset()[0])[None]) * Stepper().step())
        eval_env.reset()


# Jobs with one fault.


def head_left_out(rank):
    body = DDP(network())
    torch.manual_seed(1 + rank)
    head = nn.Linear(2, 1)  # <- replicas-differ
    optimizer = sgd(body, head)
    for batch in own_batches(rank):
        step(optimizer, head(body(batch)))


def head_left_out_of_fsdp(rank):
    body = fully_shard(network(), mesh=init_device_mesh("cpu", (2,)))
    head = nn.Linear(2, 1)  # <- replicas-differ
    optimizer = sgd(body, head)
    for batch in own_batches(rank):
        step(optimizer, head(body(batch)))


def never_broadcast(rank):
    torch.manual_seed(rank)
    model = network()  # <- replicas-differ
    optimizer = sgd(model)
    for batch in own_batches(rank):
        step(optimizer, model(batch), lambda: average_gradients(model))


def parts_late(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for number in range(300):
        optimizer.zero_grad()
        model(own_batches(rank)[number % 6]).mean().backward()
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 + rank * (number == 299))
        optimizer.step()  # <- replicas-differ


def stepped_by_hand(rank):
    model = DDP(network())
    for batch in own_batches(rank):
        model(batch).mean().backward()  # <- replicas-differ
        for parameter in model.parameters():
            parameter.data -= 0.1 * (1 + rank) * parameter.grad


def no_sampler(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for (batch,) in DataLoader(TensorDataset(rows()), 4, shuffle=True):  # <- data-overlap
        step(optimizer, model(batch))


def no_share(rank):
    model = fully_shard(network(), mesh=init_device_mesh("cpu", (2,)))
    optimizer = sgd(model)
    for batch in rows().split(4):
        step(optimizer, model(batch))  # <- data-overlap


class Noisy(Dataset):
    def __init__(self):
        self.rows = rows()

    def __len__(self):
        return 48

    def __getitem__(self, index):
        return self.rows[index] + np.random.normal()


def each_shuffles_everything(rank):
    """With the noise, only their indices show that the rows are the same."""
    model = DDP(network())
    optimizer = sgd(model)
    torch.manual_seed(1 + rank), np.random.seed(rank)
    for batch in DataLoader(Noisy(), 4, shuffle=True):  # <- data-overlap
        step(optimizer, model(batch))


def one_row_in_both_shares(rank):
    model = DDP(network())
    optimizer = sgd(model)
    for (batch,) in DataLoader(TensorDataset(rows()), 4, sampler=[0, *range(1 + rank, 48, 2)][:20]):  # <- data-overlap
        step(optimizer, model(batch))


def no_set_epoch(rank):
    model, data = DDP(network()), TensorDataset(rows())
    optimizer, loader = sgd(model), DataLoader(data, 4, sampler=DistributedSampler(data))
    for _ in range(2):
        for (batch,) in loader:  # <- repeated-seed
            step(optimizer, model(batch))


def same_masks(rank):
    torch.manual_seed(3)  # <- duplicate-stream
    model = network(0.5)
    optimizer = sgd(model)
    for batch in own_batches(rank):
        step(optimizer, model(batch), lambda: average_gradients(model))


def same_episodes(rank):
    model, env = DDP(network()), gymnasium.make("CartPole-v1")
    optimizer = sgd(model)
    env.reset(seed=7)  # <- duplicate-stream
    for _ in range(6):
        step(optimizer, model(torch.tensor(env.reset()[0])[None] + rank))


class Simulator:
    def reset(self):
        return 0.0

    def step(self):
        return random.random()


def same_simulator(rank):
    model = DDP(network())
    optimizer = sgd(model)
    random.seed(8)  # <- duplicate-stream
    for batch in own_batches(rank):
        step(optimizer, model(batch) * Simulator().step())


def same_augmentations_in_workers(rank):
    torch.manual_seed(4)  # <- duplicate-stream
    model, data = DDP(network()), Noisy()
    optimizer, sampler = sgd(model), DistributedSampler(data)
    for batch in DataLoader(data, 4, sampler=sampler, num_workers=1, multiprocessing_context="fork"):
        step(optimizer, model(batch))


# Jobs that only an experiment gets right.


def noise_on_the_weights_and_on_the_data(rank):
    torch.manual_seed(5)  # <- duplicate-stream
    model = DDP(network())
    optimizer = sgd(model)
    for batch in own_batches(rank):
        step(optimizer, model(batch + torch.randn_like(batch)))
        model.module[0].weight.data += 0.01 * torch.rand(8, 4)


@torch.no_grad()
def perturbed_alike_with_no_optimizer(rank):
    model, rng = network(), torch.Generator().manual_seed(9)
    for batch in own_batches(rank):
        loss = model(batch).square().mean()
        dist.all_reduce(loss)
        for parameter in model.parameters():
            parameter -= 0.01 * loss * torch.randn(parameter.shape, generator=rng)
        dist.all_reduce(torch.ones(2))


def own_coin(rank):
    model = DDP(network(0.5))
    optimizer = sgd(model)
    torch.manual_seed(1 + rank)
    for batch in own_batches(rank):
        scale = torch.rand(())
        optimizer.zero_grad()
        model(batch * scale).mean().backward()
        if torch.rand(()) < 0.5:  # <- replicas-differ
            model.module[0].weight.grad = None
        optimizer.step()


def own_shuffle_then_sliced(rank):
    model = DDP(network())
    optimizer, rng = sgd(model), np.random.default_rng(rank)
    for _ in range(2):
        order = rng.permutation(96)  # <- data-overlap
        for batch in rows(96)[order[rank::2]].split(4):
            step(optimizer, model(batch))


def same_random_batches(rank):
    torch.manual_seed(6)  # <- duplicate-stream
    model = DDP(network())
    optimizer = sgd(model)
    for _ in range(8):
        step(optimizer, model(rows()[torch.randint(48, (4,))]))


def work(rank, job, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(0)
    job(rank)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    records = sys.argv[1] == "--record"
    for name in sys.argv[1 + records :]:
        with tempfile.TemporaryDirectory() as folder, rngtrace.trace(f"runs/{name}") if records else nullcontext():
            torch.multiprocessing.start_processes(work, (globals()[name], folder), 2, start_method="fork")
