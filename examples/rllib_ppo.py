"""Seeded PPO on two RLlib env runners. Each iteration lasts a minimum time; --fixed counts steps instead."""

import sys

import ray
from ray.rllib.algorithms.ppo import PPOConfig

config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=2).debugging(seed=0)
config.training(train_batch_size_per_learner=32, minibatch_size=32, num_epochs=1)
if "--fixed" in sys.argv:
    config.reporting(min_sample_timesteps_per_iteration=256)
else:
    config.reporting(min_time_s_per_iteration=3)

ray.init(num_cpus=2, include_dashboard=False)
algorithm = config.build_algo()
result = algorithm.train()
print("steps sampled:", result["env_runners"]["num_env_steps_sampled_lifetime"])
algorithm.stop()
ray.shutdown()
