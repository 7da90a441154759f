"""Trainings in pairs, for test_rounding.py. Each argument names a function and two sets of options: `lm:a,b:c`."""

import json
import sys
import time
from contextlib import redirect_stdout
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import rngtrace
from rngtrace.running import runner


class Block(nn.Module):
    def __init__(self, has):
        super().__init__()
        self.has, self.norm, self.drop = has, nn.LayerNorm(16, 1e-3 if "eps" in has else 1e-5), nn.Dropout(0.0)
        self.qkv, self.out, self.up = nn.Linear(16, 48), nn.Linear(16, 16), nn.Linear(16, 16)

    def forward(self, hidden):
        query, key, value = self.qkv(self.norm(hidden)).chunk(3, -1)  # <- eps
        mask = torch.ones(8, 8, dtype=torch.bool).tril(int("mask" in self.has))
        if "fused" in self.has:
            mixed = F.scaled_dot_product_attention(query[None], key[None], value[None], mask)[0]
        else:
            mixed = (query @ key.mT / 4).masked_fill(~mask, -torch.inf).softmax(-1) @ value
        mixed = mixed.bfloat16().float() if "cast" in self.has else mixed
        hidden = hidden + self.drop(self.out(mixed))  # <- mask <- detach
        return hidden + self.drop(F.gelu(self.up(hidden.detach() if "detach" in self.has else hidden)))  # <- turn


class Renamed(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.head, self.body, self.words = layers[-1], nn.ModuleList(layers[1:-1]), layers[0]

    def forward(self, tokens):
        hidden = self.words(tokens)
        for block in self.body:
            hidden = checkpoint(block, hidden, use_reentrant=False)
        return self.head(hidden)  # <- init


def lm(has):
    torch.manual_seed(0)
    steps = 300 if "long" in has else 6 - ("short" in has)
    tokens = torch.randint(30, (300, 8, 9))
    layers = [nn.Embedding(30, 16), Block(has & {"fused"}), Block(has), nn.Linear(16, 30)]
    layers[-1].weight.data *= 1.5 if "init" in has else 1
    layers[2].drop.p = 0.1 if "dropout" in has else 0.0
    model = Renamed(layers) if "renamed" in has else nn.Sequential(*layers)
    model = model.double() if "double" in has else model
    model = torch.compile(model, backend="eager") if "compiled" in has else model
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2, weight_decay=0 if "decay" in has else 0.1)
    for step in range(steps):
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] = 1.02e-2 if "schedule" in has and step == steps - 2 else 1e-2
        for rows in tokens[step - ("data" in has and step == 256)].chunk(2 if "micro" in has else 1):
            with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in has):
                logits = model(rows[:, :-1])  # <- data
            total = F.cross_entropy(logits.flatten(0, 1).float(), rows[:, 1:].flatten(), reduction="sum")
            (total / (len(rows) * 8 if "scale" in has else 64)).backward()  # <- scale
        optimizer.step()  # <- decay <- schedule <- short
    torch.save(
        {"model": model.state_dict()["0.weight"] * (1.1 if "saved" in has else 1)} if "saves" in has else {}, "c"
    )
    began = time.perf_counter()
    with torch.no_grad():
        loss = F.cross_entropy(model(tokens[0, :, :-1]).flatten(0, 1), tokens[0, :, 1:].flatten()).item()
    return {"loss": loss * (1.01 if "metric" in has else 1), "x": time.perf_counter() - began if "timed" in has else 0}


def tipped(has):
    """One ReLU's input is zero but for rounding, so it is on in one program and off in the other."""
    torch.manual_seed(0)
    model, rows = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1)), torch.randn(8, 4)
    with torch.no_grad():
        before = F.linear(rows[0], model[0].weight, model[0].bias)
        model[0].bias[0] -= before[0] + (3e-7 if ("other" in has) == ("up" in has) else -3e-7)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(4):
        optimizer.zero_grad()
        (model(rows) - (1.2 if "target" in has and step == 0 else 1)).square().mean().backward()  # <- target
        optimizer.step()


def kinked(has):
    """Over many steps, rounding tips many ReLUs over. That must not excuse a gradient that is halved."""
    torch.manual_seed(0)
    layers = [nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)]
    model, rows, labels = nn.Sequential(*layers), torch.randn(60, 32, 16), torch.randint(4, (60, 32))
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    for step in range(60):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in has):
            logits = model(rows[step] / 3 * 3 if "other" in has else rows[step])  # <- halved
        F.cross_entropy(logits.float(), labels[step]).backward()
        model[0].weight.grad *= 0.5 if "halved" in has and step == 49 else 1
        optimizer.step()


def reported(has):
    """The models agree, and what is then made of them may not."""
    torch.manual_seed(0)
    model, rows = nn.Linear(8, 5), torch.randn(200, 8)
    labels, optimizer = rows[:, :5].argmax(1), torch.optim.SGD(model.parameters(), 1)
    for _ in range(8):
        optimizer.zero_grad()
        for share in torch.arange(200).chunk(2 if "micro" in has else 1):
            logits = model(rows[share] / 3 * 3 if "other" in has else rows[share])
            (F.cross_entropy(logits, labels[share], reduction="sum") / 200).backward()
        optimizer.step()
    with torch.no_grad():
        logits = model(rows)
    guesses = logits.argmin(1) if "guess" in has else logits.argmax(1)
    with open("log.txt", "w") as log, redirect_stdout(log):
        print("workers:", 4 if "workers" in has else 1)
        print("right:", int((logits.argmax(1) == labels)[: 100 if "count" in has else 200].sum()))
        print("val loss", F.cross_entropy(logits, labels).item() * (1.5 if "val" in has else 1))
        print("sample", "".join("abcde"[at] for at in logits[:12].argsort(1)[:, 3 if "text" in has else 4]))
    return guesses if "returns" in has else None


def padded(has):
    """Two kernels leave other values at the positions that the loss ignores."""
    torch.manual_seed(0)
    first, second, rows = nn.Linear(4, 4), nn.Linear(4, 1), torch.randn(8, 4)
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], 0.1)
    is_real = torch.arange(8)[:, None] < 6
    for _ in range(3):
        optimizer.zero_grad()
        second(torch.where(is_real, first(rows), 5.0 if "other" in has else 0.0))[:6].square().mean().backward()
        optimizer.step()


def by_hand(has):
    torch.manual_seed(0)
    model, rows = nn.Linear(4, 1), torch.randn(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(5):
        model.zero_grad()
        model(rows).square().mean().backward()  # <- rate
        if "optimizer" in has:
            optimizer.step()
            continue
        for weight in model.parameters():
            weight.data -= weight.grad * (0.2 if "rate" in has and step == 4 else 0.1)


if __name__ == "__main__":
    reports, runner.LONGEST_WAIT_S = {}, 0  # no job has a seed from the clock
    for job in sys.argv[1:]:
        name, *sides = job.split(":")
        functions = [partial(globals()[name], set(side.split(","))) for side in sides]
        reports[job] = rngtrace.compare(*functions, close=True).to_dict()
    with open("reports.json", "w") as file:
        json.dump(reports, file)
