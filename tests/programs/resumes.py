"""Trainings with a checkpoint, one for each function. What a variant loses is marked `# <- variant`, where it is made.

python resumes.py FUNCTION:VARIANT...  checks each resume in this process, and prints the reports as JSON
"""

import copy
import io
import json
import pickle
import random
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import rngtrace
from rngtrace.running import runner

DATA = torch.arange(256.0).sin().view(64, 4)


def supervised(lost, resumes, stop):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))  # <- buffers mode frozen
    average = copy.deepcopy(model)  # <- average
    optimizer = torch.optim.Adam(model.parameters())  # <- optimizer
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.9**step)  # <- schedule
    scaler = torch.amp.GradScaler("cpu", init_scale=3.0, growth_factor=1.7, growth_interval=1)  # <- scaler
    seen = 0  # <- seen
    start, losses = 0, []
    parts = {"average": average, "optimizer": optimizer, "schedule": schedule, "scaler": scaler}
    if resumes:
        saved = torch.load("checkpoint")
        weights = {name: saved["model"][name] for name, _ in model.named_parameters()}
        model.load_state_dict(weights if lost == "buffers" else saved["model"], strict=False)
        for name, part in parts.items():
            if name not in lost.split("+"):
                part.load_state_dict(saved[name])
        start, seen = saved["step"], 0 if lost == "seen" else saved["seen"]
        model.train(lost != "mode")
        model[0].requires_grad_(lost != "frozen")
        torch.set_rng_state(saved["rng"])
    for _ in range(start, stop):
        epoch, at = divmod(seen, 32)
        rows = torch.randperm(64, generator=torch.Generator().manual_seed(epoch))[at : at + 8]
        seen += 8
        loss = model(DATA[rows]).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer), scaler.update(), schedule.step()
        losses.append(loss.item())
        if len(losses) > 3:
            mean = sum(losses) / len(losses)
            print(mean, file=io.StringIO())
        for ours, theirs in zip(average.parameters(), model.parameters(), strict=True):
            ours.data.lerp_(theirs.data, 0.1)
    state = {name: part.state_dict() for name, part in {**parts, "model": model}.items()}
    torch.save({**state, "step": stop, "seen": seen, "rng": torch.get_rng_state()}, "checkpoint")


def with_a_loader(lost, resumes, stop):
    torch.manual_seed(0)
    model, data = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), TensorDataset(DATA[:32])
    optimizer, sampler = torch.optim.SGD(model.parameters(), 0.1), DistributedSampler(data, 1, 0)
    loader, done = DataLoader(data, 8, sampler=sampler, generator=torch.Generator()), 0
    if resumes:
        weights, done, state = torch.load("checkpoint")
        model.load_state_dict(weights), torch.set_rng_state(state)
    to_skip = 0 if lost == "place" else done % 4
    for epoch in range(done // 4, 9):
        sampler.set_epoch(epoch)
        for (batch,) in loader:  # <- place
            if to_skip or done == stop:
                to_skip = max(to_skip - 1, 0)
                continue
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            done += 1
        if done == stop:
            break
    torch.save((model.state_dict(), done, torch.get_rng_state()), "checkpoint")


class Loss(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, batch):
        return self.model(batch).square().mean()


def with_a_loss_object(lost, resumes, stop):
    torch.manual_seed(0)
    model, start = nn.Linear(4, 4), 0
    criterion = Loss(model)  # <- stale
    optimizer = torch.optim.SGD(model.parameters(), 0.1)  # <- replaced
    if resumes:
        model, start = torch.load("checkpoint", weights_only=False)
        criterion = criterion if lost == "stale" else Loss(model)
        optimizer = optimizer if lost == "replaced" else torch.optim.SGD(model.parameters(), 0.1)
    for step in range(start, stop):
        optimizer.zero_grad()
        criterion(DATA[step::16]).backward()
        optimizer.step()
    torch.save((model, stop), "checkpoint")


class Replay:
    def __init__(self):
        self.rows, self.cursor = np.zeros((100, 4), np.float32), 0

    def add(self, row):
        self.rows[self.cursor] = row
        self.cursor += 1


class Agent:
    def __init__(self):
        self.net, self.rng = nn.Linear(4, 2), random.Random(0)
        self.replay = Replay()  # <- replay
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.01)

    def learn(self):
        batch = self.replay.rows[[self.rng.randrange(100) % self.replay.cursor for _ in range(4)]]
        self.optimizer.zero_grad()
        self.net(torch.tensor(batch)).square().mean().backward()
        self.optimizer.step()


def reinforced(lost, resumes, stop):
    torch.manual_seed(0)
    agent = Agent()
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))  # <- normaliser env
    epsilon = 1.0  # <- epsilon
    start, observation = 0, env.reset(seed=0)[0]
    if resumes:
        saved = pickle.loads(Path("checkpoint").read_bytes())
        agent, start, observation = saved["agent"], saved["step"], saved["observation"]
        agent.replay = Replay() if lost == "replay" else agent.replay
        epsilon = epsilon if lost == "epsilon" else saved["epsilon"]
        env.obs_rms = env.obs_rms if lost == "normaliser" else saved["statistics"]
        env.unwrapped.state = env.unwrapped.state if lost == "env" else saved["state"]
    for step in range(start, stop):
        epsilon *= 0.9
        action = step % 2 if agent.rng.random() > epsilon else 1 - step % 2
        observation = env.step(action)[0]
        agent.replay.add(observation * epsilon)
        agent.learn()
    state = {"agent": agent, "step": stop, "observation": observation, "epsilon": epsilon}
    Path("checkpoint").write_bytes(pickle.dumps({**state, "statistics": env.obs_rms, "state": env.unwrapped.state}))


def counted_by_the_leg(lost, resumes, stop):
    """It saves how many steps this leg took, which is right only in the first."""
    torch.manual_seed(0)
    model = nn.Linear(4, 1)
    optimizer, start = torch.optim.SGD(model.parameters(), 0.1), 0
    taken = 0  # <- taken
    in_this_leg = 0
    if resumes:
        weights, start, taken, state = torch.load("checkpoint")
        model.load_state_dict(weights), torch.set_rng_state(state)
    for _ in range(start, stop):
        taken += 1
        in_this_leg += 1
        assert in_this_leg <= 12
        optimizer.zero_grad()
        (model(torch.randn(2, 4)).square().mean() / taken).backward()
        optimizer.step()
    torch.save((model.state_dict(), stop, stop - start if lost else taken, torch.get_rng_state()), "checkpoint")


def accumulating(lost, resumes, stop):
    torch.manual_seed(0)
    model, start = nn.Linear(4, 4), 0  # <- queue
    model.register_buffer("queue", torch.ones(4), persistent=lost != "queue")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    if resumes:
        weights, start = torch.load("checkpoint")
        model.load_state_dict(weights)
    for step in range(start, stop):
        (model(DATA[step::16]) * model.queue).square().mean().backward()
        model.queue += DATA[step]
        if step % 2:
            optimizer.step(), optimizer.zero_grad()  # <- accumulation
    torch.save((model.state_dict(), stop), "checkpoint")


def cosine(lost, resumes, stop):
    torch.manual_seed(0)
    model, start = nn.Linear(4, 1), 0
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    if resumes:
        weights, start = torch.load("checkpoint")
        model.load_state_dict(weights)
    for step in range(start, stop):
        optimizer.zero_grad()
        (model(DATA).square().mean() * np.cos(step / stop)).backward()
        optimizer.step()  # <- first-leg
    torch.save((model.state_dict(), stop), "checkpoint")


if __name__ == "__main__":
    reports, runner.LONGEST_WAIT_S = {}, 0  # no job has a seed from the clock
    for job in sys.argv[1:]:
        name, lost, *stops = job.split(":")
        train = partial(globals()[name], lost)
        legs = [partial(train, bool(number), int(stop)) for number, stop in enumerate([*(stops or [6]), 12])]
        reports[job] = rngtrace.check_resume(partial(train, False, 12), *legs).to_dict()
    print(json.dumps(reports))
