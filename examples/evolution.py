"""An algorithm for `pact-envs bench`: the cross-entropy method on a shared linear policy."""

import numpy as np

POPULATION_SIZE, ELITE_COUNT = 32, 8


def train(task):
    env, rng = task.vector_env(POPULATION_SIZE), np.random.default_rng(task.seed)
    mean = np.zeros((env.observation_space.shape[-1], env.action_space.shape[-1]))
    spread = task.params.get("spread", 0.03)  # larger weights saturate tanh on MAPDN
    std = np.full_like(mean, spread)
    for generation in range(task.steps // (POPULATION_SIZE * env.max_cycles)):
        weights = rng.normal(mean, std, (POPULATION_SIZE, *mean.shape))
        obs, _ = env.reset()
        returns, is_running = np.zeros(POPULATION_SIZE), np.ones(POPULATION_SIZE, bool)
        for _ in range(env.max_cycles):
            obs, rewards, terminated, _, _ = env.step(np.tanh(obs @ weights))
            returns, is_running = returns + is_running * rewards, is_running & ~terminated
        elite = weights[np.argsort(returns)[-ELITE_COUNT:]]
        mean, std = elite.mean(axis=0), elite.std(axis=0) + 0.05 * spread
        if generation % 10 == 0:
            task.checkpoint(lambda obs, info, mean=mean: np.tanh(obs @ mean))
    return lambda obs, info: np.tanh(obs @ mean)
