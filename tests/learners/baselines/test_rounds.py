import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact_envs import Task
from pact_envs.learners.baselines import doraemon, qcd
from pact_envs.learners.baselines.randomisation import Curriculum
from pact_envs.learners.baselines.rounds import RoundBuffer

NUM_ENVS, STEP_COUNT = 256, 110
MODES = ["NextStep", "SameStep"]


def step_randomly(task, mode):
    """A stationary policy, under which some of Balance's episodes end early with a fall."""
    env = task.vector_env(NUM_ENVS, autoreset_mode=mode)
    env.action_space.seed(0)
    env.reset()
    for _ in range(STEP_COUNT):
        env.step(env.action_space.sample())
    return task.seed


@given(st.lists(st.sets(st.integers(0, 2))))
def test_round_holds_one_sample_of_each_env(arrivals):
    buffer, sample_counts, rounds = RoundBuffer(3), np.zeros(3), []
    for env_indices in map(sorted, arrivals):
        if (samples := buffer.add_samples(env_indices, sample_counts[env_indices])) is not None:
            rounds.append(samples.tolist())
        sample_counts[env_indices] += 1
    assert rounds == [[index] * 3 for index in range(int(sample_counts.min()))]


@pytest.mark.parametrize("mode", MODES)
def test_qcd_does_not_restart_stationary_policy(mode):
    pytest.importorskip("vmas")
    task = Task("pact/VMAS-Balance-v0", seed=7, steps=10**6, sigma=0)
    assert qcd(task, lambda inner: step_randomly(inner, mode)) == task.seed
    assert task.steps_used <= NUM_ENVS * STEP_COUNT


@pytest.mark.parametrize("mode", MODES)
def test_doraemon_updates_on_failed_and_full_episodes_together(mode, monkeypatch):
    pytest.importorskip("vmas")
    batches = []
    monkeypatch.setattr(Curriculum, "_update_beta", lambda *args: batches.append(args[-1]))
    task = Task("pact/VMAS-Balance-v0", steps=10**6, params={"success": -8, "episodes": 10})
    doraemon(task, lambda inner: step_randomly(inner, mode))
    assert [len(succeeded) for succeeded in batches] == [NUM_ENVS]
    assert 0.1 < batches[0].mean() < 0.9
