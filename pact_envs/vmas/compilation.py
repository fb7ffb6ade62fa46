"""Compiles a traced step, and checks it against VMAS."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from pact_envs.vmas.native import NativeStep, find_compiler
from pact_envs.vmas.rng import GlobalRngState
from pact_envs.vmas.scenario import make_scenario, reset_scenario, step_scenario
from pact_envs.vmas.settings import ScenarioSettings
from pact_envs.vmas.tracing import TracedStep, TracingError, move_graph, run_first_step, trace_step
from pact_envs.vmas.variables import find_containers

CHECK_EPISODES, CHECK_STEPS = 8, 4
CHECK_TOLERANCE = 1e-3  # absolute and relative, after one step from the same state
MAX_MISMATCH_RATE = 1e-3  # of env steps: rounding can cross a threshold, such as a contact's
CROWDING_RADIUS = 0.2  # within which the check places agents around other entities
MAX_CACHED_STEPS = 8

_cached_steps: dict[tuple[Any, ...], TracedStep] = {}


def make_traced_step(settings: ScenarioSettings, info_keys: Sequence[str]) -> TracedStep:
    """Return the scenario's step for `settings.device`, compiled if `settings.compile`.

    Raises:
        ValueError: The device is unusable, or the scenario cannot be traced.
        RuntimeError: There is no C++ compiler, or it fails.
    """
    device = validate_device(settings.device)
    key = settings.scenario, repr(settings.keywords), settings.batch, settings.compile, device
    if key in _cached_steps:
        return _cached_steps[key]
    if settings.compile and device.type == "cpu":
        find_compiler()
    with torch.inference_mode(False), torch.no_grad(), GlobalRngState(0).activate():
        scenario = make_scenario(settings, settings.batch)
        try:
            if settings.compile and device.type == "cpu":
                step = _compile_for_cpu(settings, info_keys)
                run_first_step(scenario, info_keys)
            else:
                step = trace_step(scenario, settings, info_keys)
                move_graph(step.function, device)
                if settings.compile:
                    step = _compile_for_gpu(step, device)
            _check_step(step, scenario, info_keys, device)
        except TracingError as error:
            raise ValueError(
                f"the scenario {settings.name!r} cannot be traced, so it needs compile=False and "
                f"device='cpu': {error}"
            ) from error
    if len(_cached_steps) >= MAX_CACHED_STEPS:
        del _cached_steps[next(iter(_cached_steps))]
    _cached_steps[key] = step
    return step


def validate_device(device: Any) -> torch.device:
    """Return `device` with its index, or raise a ValueError if torch cannot compute on it."""
    try:
        probe = torch.zeros(1, device=torch.device(device))
        probe.cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(f"torch cannot use device={device!r}: {error}") from None
    return probe.device


def _compile_for_cpu(settings: ScenarioSettings, info_keys: Sequence[str]) -> TracedStep:
    """One env is traced, so the machine code serves every batch size."""
    scenario = make_scenario(settings, 1)
    step = trace_step(scenario, replace(settings, batch=1), info_keys)
    n, _, action_size = step.action_shape
    observations, _ = step_scenario(scenario, torch.zeros(step.action_shape).float(), info_keys)
    function = NativeStep(step, observations.numel())
    return replace(step, function=function, action_shape=(n, settings.batch, action_size))


def _compile_for_gpu(step: TracedStep, device: torch.device) -> TracedStep:
    """Inductor caches its kernels on disk, keyed by the graph and the device."""
    shapes = (step.layout.row_count, step.action_shape[1]), step.action_shape
    inputs: list[Any] = [torch.zeros(shape, dtype=torch.float32, device=device) for shape in shapes]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's deprecations of its own internals
        from torch import _inductor  # `torch.compile` would check guards in every step

        function = _inductor.standalone_compile(
            step.function, inputs, dynamic_shapes="from_example_inputs"
        )
    return replace(step, function=function)


def _check_step(
    step: TracedStep, scenario: Any, info_keys: Sequence[str], device: torch.device
) -> None:
    """Compare single steps with the scenario's own, from ordinary and from crowded starts."""
    world, containers = scenario.world, find_containers(scenario)
    batch, bounds = world.batch_dim, torch.zeros(step.action_shape, dtype=torch.float32)
    for bound, agent in zip(bounds, world.policy_agents, strict=True):
        bound[:, : agent.action_size] = agent.action.u_range_tensor
    mismatch_count = 0
    for episode in range(CHECK_EPISODES):
        reset_scenario(scenario, None)
        if episode % 2:
            _crowd_agents(world)
        for _ in range(CHECK_STEPS):
            state = step.layout.pack_state(containers)
            actions = bounds * torch.empty_like(bounds).uniform_(-1, 1)
            rows, results = (t.cpu() for t in step.function(state.to(device), actions.to(device)))
            state[step.changed_rows] = rows
            observations, scalars = step_scenario(scenario, actions, info_keys)
            expected = [step.layout.pack_state(containers), observations.flatten(1).T, scalars]
            size = observations.numel()
            actual = [state, results[:size].view(batch, -1).T, results[size:].view(-1, batch)]
            is_close = torch.cat(actual).isclose(
                torch.cat(expected), CHECK_TOLERANCE, CHECK_TOLERANCE, equal_nan=True
            )
            mismatch_count += int((~is_close.all(dim=0)).sum())
    step_count = CHECK_EPISODES * CHECK_STEPS * batch
    if mismatch_count > MAX_MISMATCH_RATE * step_count:
        raise TracingError(
            f"its traced step differs from VMAS's in {mismatch_count} of {step_count} test steps"
        )


def _crowd_agents(world: Any) -> None:
    """Move each agent close to a random entity, so that contacts and goals occur."""
    positions = torch.stack([entity.state.pos for entity in world.entities])
    env_indices = torch.arange(world.batch_dim)
    for agent in world.agents:
        centers = positions[torch.randint(len(positions), env_indices.shape), env_indices]
        offsets = torch.empty_like(centers).uniform_(-CROWDING_RADIUS, CROWDING_RADIUS)
        agent.set_pos(centers + offsets, None)
