"""Two ranks train one model. It repeats exactly, but its head was left outside DistributedDataParallel."""

import tempfile

import torch
from torch import distributed, nn


def train(rank):
    torch.manual_seed(0)
    body = nn.parallel.DistributedDataParallel(nn.Linear(8, 16))
    head = nn.Linear(16, 1)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 0.1)
    for inputs in torch.randn(10, 4, 8)[rank::2]:
        loss = head(body(inputs)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def main(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    train(rank)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(main, (folder,), nprocs=2)
