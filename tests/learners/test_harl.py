import numpy as np
import pytest

pytest.importorskip("harl", reason="HARL is not on PyPI: put a clone of it on PYTHONPATH")

from harl.envs.env_wrappers import ShareDummyVecEnv
from harl.runners import on_policy_base_runner
from harl.utils import envs_tools

from pact_envs.learners.harl import ALGORITHMS, HarlEnv, train

SMALL_PARAMS = {"num_envs": 2, "rollout": 4, "hidden_sizes": [8, 8]}


def get_small_params(algorithm):
    return SMALL_PARAMS | {"algorithm": algorithm} | ({"n_step": 1} if algorithm == "hasac" else {})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("benchmark", ["feeder", "lift", "ant", "roads"])
def test_train_under_pact(benchmark, algorithm, make_short_task, monitor):
    task = make_short_task(
        benchmark, 16 if benchmark == "roads" else 32, **get_small_params(algorithm)
    )
    task.checkpoint(train(monitor(task)))
    monitor.assert_trained_under_pact()
    assert task.steps_used == task.steps


def test_on_policy_buffer_contents(make_short_task, monitor):
    runner = train(
        monitor(make_short_task("feeder", 48, **get_small_params("happo") | {"rollout": 6}))
    ).runner
    monitor.assert_own_actions(np.stack([item.actions for item in runner.actor_buffer], 2))
    assert runner.critic_buffer.bad_masks[1:, 0, 0].tolist() == [1, 1, 1, 1, 1, 0]


def test_off_policy_buffer_contents(make_short_task, monitor):
    buffer = train(
        monitor(make_short_task("feeder", 32, **get_small_params("hasac")))
    ).runner.buffer
    monitor.assert_own_actions(np.stack(buffer.actions, 1).reshape(16, 2, 6))
    assert buffer.dones[::2, 0].nonzero()[0].tolist() == [5, 11]
    assert not buffer.terms.any()
    assert np.array_equal(buffer.next_share_obs[8], buffer.share_obs[10])
    assert not np.allclose(buffer.next_share_obs[10], buffer.share_obs[12])


@pytest.mark.example("with_harl.py")
def test_example_learns(run_example):
    run_example("with_harl.py", 16_384)


def test_unknown_parameter(make_short_task):
    with pytest.raises(ValueError, match="did you mean 'clip_param'"):
        train(make_short_task("feeder", 32, clip_parm=0.1))


def test_batch_size_is_limited_to_steps_before_first_update(make_short_task):
    params = get_small_params("hasac")
    assert callable(train(make_short_task("feeder", 32, **params | {"batch_size": 16})))
    with pytest.raises(ValueError, match=r"batch_size.*16.*got 17"):
        train(make_short_task("feeder", 32, **params | {"batch_size": 17}))


def test_runner_uses_adapter_and_restores_harl(make_short_task):
    runner = train(make_short_task("feeder", 32, **get_small_params("happo"))).runner
    assert isinstance(runner.envs, HarlEnv)
    assert on_policy_base_runner.make_train_env is envs_tools.make_train_env
    assert runner.actor[0].actor_optimizer.param_groups[0]["lr"] < runner.actor[0].lr / 2


class SingleHarlEnv:
    """One env in the form that HARL's own vector env takes."""

    def __init__(self, adapter):
        self.env = adapter.vector_env.env
        for name in ("n_agents", "observation_space", "share_observation_space", "action_space"):
            setattr(self, name, getattr(adapter, name))

    def reset(self):
        obs = self.env.reset()[0][0]
        return obs, np.tile(obs.ravel(), (self.n_agents, 1)), None

    def step(self, actions):
        [obs], [reward], [terminated], [truncated], _ = self.env.step(actions[None])
        infos = [{"bad_transition": truncated} for _ in obs]
        rewards, dones = [[reward]] * len(obs), [terminated or truncated] * len(obs)
        return obs, np.tile(obs.ravel(), (len(obs), 1)), rewards, dones, infos, None


def test_adapter_equals_harl_vector_env(make_short_task):
    actual, source = (
        HarlEnv(make_short_task("feeder", 20).vector_env(1, autoreset_mode="Disabled"))
        for _ in range(2)
    )
    expected = ShareDummyVecEnv([lambda: SingleHarlEnv(source)])
    assert np.array_equal(actual.reset()[1], expected.reset()[1])
    for actions in np.random.default_rng(0).uniform(-0.8, 0.8, (8, 1, 6, 1)):
        actual_step, expected_step = actual.step(actions), expected.step(actions)
        for actual_array, expected_array in zip(actual_step[:4], expected_step[:4], strict=True):
            assert np.allclose(actual_array, expected_array)
        for key, value in actual_step[4][0][0].items():
            assert np.array_equal(value, expected_step[4][0][0][key])


def test_policies_load_in_new_process(assert_policies_load):
    assert_policies_load([(train, "feeder", get_small_params(name)) for name in ALGORITHMS])
