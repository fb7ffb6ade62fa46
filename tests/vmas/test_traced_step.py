"""The traced step: on the CPU, compiled, and on a fake GPU."""

import copy
import gc
import pickle
import sys

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from vmas.scenarios.transport import Scenario as Transport

from pact_envs.vmas.compilation import make_traced_step
from pact_envs.vmas.scenario import make_scenario, step_scenario
from pact_envs.vmas.settings import ScenarioSettings
from pact_envs.vmas.traced import GraphRunner
from pact_envs.vmas.tracing import move_graph, run_first_step
from pact_envs.vmas.variables import find_containers
from vmas_reference import SCENARIO_IDS, generate_biased_actions

ENV_COUNT = 11  # one full vector of the compiled step, and a partial one
BATCH = 2  # also the length of VMAS's constant vectors, such as the gravity
parametrize_scenarios = pytest.mark.parametrize("name", SCENARIO_IDS)
parametrize_compile = pytest.mark.parametrize("compile", [False, True])


def make_settings(scenario, compile=False):
    return ScenarioSettings(scenario, {"n_agents": 2}, BATCH, 100, compile, "cpu")


def make_traced_pair(name, compile=False):
    """Return a scenario, and a runner of its traced step in the same state."""
    settings = make_settings(name, compile)
    step, scenario = make_traced_step(settings, ()), make_scenario(settings, BATCH)
    run_first_step(scenario, ())
    state = step.layout.pack_state(find_containers(scenario))
    return scenario, GraphRunner(step, state, torch.device("cpu"))


def assert_step_matches(scenario, runner, actions):
    expected = step_scenario(scenario, actions, ())
    assert_allclose(runner.run_step(actions), torch.cat([x.flatten() for x in expected]), atol=1e-4)
    return expected


@parametrize_compile
@parametrize_scenarios
def test_traced_step_matches_vmas(name, compile):
    torch.manual_seed(0)
    scenario, runner = make_traced_pair(name, compile)
    actions = generate_biased_actions((2, BATCH, 2), 0)
    for _ in range(30):
        assert_step_matches(scenario, runner, torch.from_numpy(next(actions)))


@parametrize_compile
@pytest.mark.parametrize(("other_gap", "expected_penalty"), [(1.0, 0), (0.0, -1)])
def test_broad_phase_stays_conditional(other_gap, expected_penalty, compile):
    """VMAS penalises a gap of 0.003 only while the pair touches in another env."""
    scenario, runner = make_traced_pair("navigation", compile)
    first, second = scenario.world.agents
    first.set_pos(torch.zeros(BATCH, 2), None)
    second.set_pos(torch.tensor([[0.203, 0.0], [other_gap + 0.1, 0.0]]), None)
    second.state.vel[1, 0] = -1.2  # keeps the pair of env 1 in contact
    runner.state.copy_(runner.layout.pack_state(find_containers(scenario)))
    assert_step_matches(scenario, runner, torch.zeros(2, BATCH, 2))
    assert first.agent_collision_rew[0] == expected_penalty


class OperationRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.transfers = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        assert torch.Tag.data_dependent_output not in func.tags, func
        tensors = torch.utils._pytree.tree_leaves((args, kwargs, result))
        devices = [x.device.type for x in tensors if isinstance(x, torch.Tensor)]
        if "cpu" in devices and func is not torch.ops.prim.device.default:
            self.transfers.append(devices)
        return result


@parametrize_scenarios
def test_fake_gpu_step_has_one_transfer_each_way(name):
    """Fake tensors raise on a device mismatch and on any value that would be read on the host."""
    step, device = copy.deepcopy(make_traced_step(make_settings(name), ())), torch.device("cuda:0")
    state = make_traced_pair(name)[1].state
    with FakeTensorMode(allow_non_fake_inputs=True):
        move_graph(step.function, device)
        runner, actions = GraphRunner(step, state, device), torch.zeros(step.action_shape)
        with OperationRecorder() as recorder:
            runner.run_step(actions)
    assert recorder.transfers == [["cpu", "cuda"], ["cuda", "cpu"]]


class BranchingTransport(Transport):
    def post_step(self):
        if (self.world.agents[0].state.pos > 100).any():
            self.world.agents[0].state.pos[:] = 0


class CountingTransport(Transport):
    step_count = 0

    def post_step(self):
        self.step_count += 1


class NoisyTransport(Transport):
    def done(self):
        return torch.rand(self.world.batch_dim) > 2


class NumpyTransport(Transport):
    def done(self):
        return torch.from_numpy(self.world.agents[0].state.pos.numpy()[:, 0] > 0)


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (BranchingTransport, "branches on the state"),
        (CountingTransport, "changes scenario.step_count"),
        (NoisyTransport, "draws random numbers"),
        (NumpyTransport, "differs from VMAS's"),
    ],
)
def test_untraceable_scenario(scenario, cause):
    with pytest.raises(ValueError, match=f"{scenario.__name__}' cannot be traced.*{cause}"):
        make_traced_step(make_settings(scenario), ())


class BatchMeanTransport(Transport):
    def reward(self, agent):
        return agent.state.pos[:, 0] - agent.state.pos[:, 0].mean(dim=0)


class ErfTransport(Transport):
    def reward(self, agent):
        return agent.state.pos[:, 0].erf()


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [(BatchMeanTransport, "differs from VMAS's"), (ErfTransport, "uses aten.erf.default")],
)
def test_uncompilable_scenario(scenario, cause):
    with pytest.raises(ValueError, match=f"needs compile=False.*{cause}"):
        make_traced_step(make_settings(scenario, compile=True), ())


def test_missing_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "missing-compiler")
    with pytest.raises(RuntimeError, match=r"needs a C\+\+ compiler, and 'missing-compiler'"):
        gym.make(SCENARIO_IDS["balance"], compile=True)


def make_compiled_env(compile=True):
    keywords = {"n_agents": 2, "max_cycles": 8, "phase": 0.2, "render_mode": "rgb_array"}
    return gym.make_vec(SCENARIO_IDS["transport"], ENV_COUNT, compile=compile, **keywords)


def test_compiled_env_matches_default():
    envs = make_compiled_env(), make_compiled_env(compile=False)
    assert_equal(*(env.reset(seed=0) for env in envs))
    actions = generate_biased_actions((ENV_COUNT, 2, 2), 0)
    for step_index in range(20):
        if step_index == 3:
            assert_equal(
                *(env.reset(options={"reset_mask": np.arange(ENV_COUNT) == 1}) for env in envs)
            )
        action = next(actions)
        (*actual, actual_info), (*expected, expected_info) = (env.step(action) for env in envs)
        for values, expected_values in zip(actual, expected, strict=True):
            assert_allclose(values, expected_values, atol=1e-4)
        assert_array_equal(actual_info["shortfall"], expected_info["shortfall"])
    assert np.mean(np.not_equal(*(env.render() for env in envs))) < 1e-4
    assert envs[0].spec.kwargs["compile"] is True


def test_compiled_env_pickles_in_mid_episode():
    envs, action = make_compiled_env(), np.ones((ENV_COUNT, 2, 2))
    envs.reset(seed=0)
    envs.step(action)
    envs.reset(options={"reset_mask": np.arange(ENV_COUNT) == 1})
    clone = pickle.loads(pickle.dumps(envs))
    assert_equal(*([env.step(action) for _ in range(12)] for env in (envs, clone)))


@parametrize_compile
def test_memory_flat_over_partial_resets(compile):
    envs, usage = make_compiled_env(compile), []
    envs.reset(seed=0)
    for reset_count in (100, 600):
        for index in range(reset_count):
            envs.reset(options={"reset_mask": np.arange(ENV_COUNT) == index % 3})
            envs.step(np.ones((ENV_COUNT, 2, 2)))
        gc.collect()
        usage.append((sys.getallocatedblocks(), psutil.Process().memory_info().rss))
    block_count, resident_bytes = np.diff(usage, axis=0)[0]
    assert block_count < 500
    assert resident_bytes < 2_000_000
