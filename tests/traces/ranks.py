"""The program that the sample of format 3 is of. Its head is not wrapped, and nothing seeds its noise."""

import random
import tempfile

import torch
from torch import distributed, nn


def train(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(0)
    body, head = nn.parallel.DistributedDataParallel(nn.Linear(2, 2)), nn.Linear(2, 1)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
    for batch in torch.utils.data.DataLoader(torch.arange(48.0).view(24, 2), 8):
        head(body(batch * random.random())).mean().backward()
        optimizer.step()
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(train, (folder,), nprocs=2, start_method="fork")
