"""A small attention model. `--fused` changes only its rounding; `--eps` changes what it computes."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--fused", action="store_true")
parser.add_argument("--eps", type=float, default=1e-5)
options = parser.parse_args()


class Block(nn.Module):
    def __init__(self, eps):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(32, eps), nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, hidden):
        query, key, value = self.qkv(self.norm(hidden)).chunk(3, -1)
        if options.fused:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        else:
            mixed = (query @ key.mT / 32**0.5).softmax(-1) @ value
        return hidden + self.out(mixed)


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(50, 32), Block(1e-5), Block(options.eps), nn.Linear(32, 50))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(5):
    tokens = torch.randint(50, (8, 12))
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.6f}")
