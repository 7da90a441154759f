"""It saves the model, the optimizer and the generator, and forgets the learning rate's schedule."""

import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--stop-at", type=int, default=12)
parser.add_argument("--resume", action="store_true")
args = parser.parse_args()

torch.manual_seed(0)
model, start = torch.nn.Linear(8, 1), 0
optimizer = torch.optim.Adam(model.parameters(), 0.1)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
if args.resume:
    saved = torch.load("checkpoint.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    torch.set_rng_state(saved["rng"])
    start = saved["step"]

for step in range(start, args.stop_at):
    inputs = torch.randn(16, 8)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    print(f"step {step} loss {loss.item():.4f}")

state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
torch.save({**state, "step": args.stop_at}, "checkpoint.pt")
