"""REINFORCE on CartPole with noisy sensors. It seeds everything in sight, and still differs from run to run."""

import random

import gymnasium as gym
import numpy as np
import torch

import rngtrace


class NoisySensors(gym.ObservationWrapper):
    def __init__(self, env, scale, seed=None):
        super().__init__(env)
        self.scale = scale
        self.rng = np.random.default_rng(seed)

    def observation(self, observation):
        return observation + self.rng.normal(0, self.scale, observation.shape).astype("float32")


def play(env, policy):
    observation, _ = env.reset()
    log_probabilities, done = [], False
    while not done:
        choice = torch.distributions.Categorical(logits=policy(torch.from_numpy(observation)))
        action = env.action_space.sample() if random.random() < 0.1 else choice.sample().item()
        log_probabilities.append(choice.log_prob(torch.tensor(action)))
        observation, _, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
    return torch.stack(log_probabilities)


def train(seed, episodes=20):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    env = NoisySensors(gym.make("CartPole-v1"), scale=0.02)
    env.reset(seed=seed)

    policy = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)
    for episode in range(episodes):
        with rngtrace.scope("episode", episode):
            log_probabilities = play(env, policy)
            returns = torch.arange(len(log_probabilities), 0, -1.0)
            loss = -(log_probabilities * (returns - returns.mean())).mean()
            rngtrace.probe("loss", loss)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return loss.item()


if __name__ == "__main__":
    print(f"final loss {train(seed=0):.8f}")
