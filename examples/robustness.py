"""The loss that each method leaves under sensor faults, in percent of the harm's loss.

Prints tables of docs/robustness.md. With --figures it runs every size of each fault, and writes one
figure for each fault. Otherwise it runs the middle sizes.

python examples/robustness.py [--figures DIRECTORY] [--env ID ...] [--seeds 16] [--episodes 12]
    [--period STEPS] [--driver step|random]
"""

import argparse
from contextlib import closing
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorWrapper
from matplotlib.figure import Figure
from scipy import stats
from scipy.interpolate import PchipInterpolator

import pact_envs
from pact_registry import lookup
from pact_registry.suites import SENSOR_FAULTS
from pact_wrappers import STACKS, stack

TRUSTS = {"eso": 0.9, "urls": 0.9, "pact": 0.9, "kalman": 1, "adaptive": 1, "oracle": 1}
COMPETITORS = ("eso", "pact", "kalman")
ACTION_CORRELATION = 0.9  # between consecutive steps of `RandomWalk`
# The faults that do not reach a method's inputs. Its run without faults stands for them.
IRRELEVANT_FAULTS = {
    "eso": ("broadcast_dropout", "coupling_error"),
    "urls": ("coupling_error",),
    "oracle": tuple(SENSOR_FAULTS),
}
RANDOM_SERIES = PchipInterpolator(np.linspace(0, 1, 161), np.random.default_rng(0).random(161))(
    np.linspace(0, 1, 4001)
)


def sample_random_series(phase):
    """A driver that moves smoothly to a new random level 160 times in a period."""
    return RANDOM_SERIES[round(4000 * phase)]


class RandomWalk:
    """The policy of a task without a host: seeded, correlated actions within the bounds."""

    def __init__(self, space, seed):
        self._bound, self._rng, self._state = space.high, np.random.default_rng(seed), 0.0

    def __call__(self, observations, info):
        noise = np.sqrt(1 - ACTION_CORRELATION**2) * self._rng.normal(size=self._bound.shape)
        self._state = ACTION_CORRELATION * self._state + noise
        return self._bound * np.tanh(self._state)


class PauseEndedEnvs(VectorWrapper):
    """Pauses an env whose episode has ended until the next `reset`, in place of an autoreset.

    Every method then plays the same initial states, so that the runs are paired.
    """

    def step(self, actions):
        engine = self.unwrapped.engine
        was_running = engine.running.copy()
        engine.step(actions)
        info = engine.make_info(slice(None))
        info["first"][~was_running] = 1.0  # so these rows are no measurements
        rewards = was_running * info["rewards"].mean(axis=1)
        has_ended = ~engine.running
        return engine.simulator.observations.copy(), rewards, has_ended, has_ended, info


@cache
def compute_scores(env_id, seed_count, episode_count, method="none", **keywords):
    """Return one score for each seed, where higher is better."""
    entry = lookup(env_id)[0]
    keywords |= {"expose_W": False, "privileged": STACKS[method].privileged}
    if entry.single_step_episodes:
        with closing(stack(gym.make(env_id, **keywords), method, TRUSTS.get(method))) as env:
            return score_days(env, seed_count)
    env = PauseEndedEnvs(gym.make_vec(env_id, seed_count, **keywords))
    with closing(stack(env, method, TRUSTS.get(method))) as env:
        return sum(
            score_episode(env, bool(entry.hosts), None if index else 0, index / episode_count)
            for index in range(episode_count)
        )


def score_episode(env, has_host, seed, phase):
    """Return each env's return, or minus its voltage loss, or without a host its action error."""
    policy = pact_envs.host(env) if has_host else RandomWalk(env.action_space, round(1000 * phase))
    observations, info = env.reset(seed=seed, options={"phase": phase})
    scores, has_ended = np.zeros(env.num_envs), np.zeros(env.num_envs, bool)
    while not has_ended.all():
        is_running, actions = ~has_ended, policy(observations, info)
        observations, rewards, has_ended, _, info = env.step(actions)
        if not has_host:
            rewards = -np.abs(info["executed"] - actions).mean(axis=(1, 2))
        elif "voltage_loss" in info:
            rewards = -info["voltage_loss"].mean(axis=1)
        scores += rewards * is_running
    return scores


def score_days(env, sample_count):
    """Return the host's mean return on interleaved samples of one cycle's days.

    The town is the same for every seed, so these samples take the place of seeds.
    """
    returns = [episode.return_ for episode in pact_envs.evaluate(env, pact_envs.host(env))]
    return np.array([np.mean(returns[start::sample_count]) for start in range(sample_count)])


def compute_remaining_losses(run, method, fault):
    """Return each seed's remaining loss, in percent of the harm's mean loss."""
    *arguments, condition = run
    fault = {
        key: size for key, size in fault.items() if key not in IRRELEVANT_FAULTS.get(method, ())
    }
    unharmed = compute_scores(*arguments, sigma=0, **condition)
    harm_loss = np.mean(unharmed - compute_scores(*arguments, **condition))
    return 100 * (unharmed - compute_scores(*arguments, method, **fault, **condition)) / harm_loss


def compute_interval(samples):
    """Return the mean, and the half-width of its 95% interval."""
    return samples.mean(), stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)


def print_table(run, methods, faults):
    """Print a Markdown table, whose last column is paired over the seeds."""
    labels = [lookup(run[0])[0].name, *(STACKS[method].label for method in methods)]
    print("\n|", " | ".join(labels), "| adaptive − best other |")
    print("| --- |" + " ---: |" * len(labels))
    for fault in faults:
        losses = {method: compute_remaining_losses(run, method, fault) for method in methods}
        best = min((losses[method] for method in COMPETITORS), key=np.mean)
        intervals = map(compute_interval, [*losses.values(), losses["adaptive"] - best])
        cells = [f"{mean:z.1f} ± {half_width:.1f}" for mean, half_width in intervals]
        print(f"| {format_fault(fault)} |", " | ".join(cells), "|", flush=True)


def format_fault(fault):
    return ", ".join(f"`{key}={size}`" for key, size in fault.items()) or "no fault"


def save_figure(runs, keyword, path):
    """Plot the remaining loss against the size of one fault, with a panel for each task."""
    figure = Figure(figsize=(4.2 * len(runs) + 1.6, 3.2), layout="constrained")
    sizes = SENSOR_FAULTS[keyword]
    for axes, run in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs, strict=True):
        for method, marker in zip(TRUSTS, "v^osD.", strict=True):
            faults = [{}, *({keyword: size} for size in sizes)]
            losses = [compute_remaining_losses(run, method, fault) for fault in faults]
            means, half_widths = np.transpose([compute_interval(row) for row in losses])
            axes.errorbar(
                (0, *sizes), means, half_widths, marker=marker, label=STACKS[method].label
            )
        axes.axhline(100, color="grey", linestyle=":", label="no compensation")
        axes.set_yscale("symlog", linthresh=10)
        axes.set_yticks((0, 5, 10, 30, 100), ("0", "5", "10", "30", "100"))
        axes.set(title=lookup(run[0])[0].name, xlabel=keyword, xticks=(0, *sizes), ylim=(-1, 200))
        axes.set_ylabel("loss left (% of the harm's)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", type=Path)
    parser.add_argument("--env", nargs="+", default=["pact/VMAS-Balance-v0", "pact/MAPDN-v0"])
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--episodes", type=int, default=12)
    parser.add_argument("--period", type=int)
    parser.add_argument("--driver", choices=("step", "random"))
    arguments = parser.parse_args(argv)
    driver = sample_random_series if arguments.driver == "random" else arguments.driver
    condition = {"period": arguments.period, "driver": driver}
    condition = {key: value for key, value in condition.items() if value is not None}
    runs = [(env_id, arguments.seeds, arguments.episodes, condition) for env_id in arguments.env]
    faults = [{}]
    for keyword, sizes in SENSOR_FAULTS.items():
        faults += [{keyword: size} for size in (sizes if arguments.figures else sizes[1:2])]
    for run in runs:
        print_table(run, list(TRUSTS) if arguments.figures else [*COMPETITORS, "adaptive"], faults)
    if arguments.figures:
        arguments.figures.mkdir(parents=True, exist_ok=True)
        for keyword in SENSOR_FAULTS:
            save_figure(runs, keyword, arguments.figures / f"robustness-{keyword}.png")


if __name__ == "__main__":
    main()
