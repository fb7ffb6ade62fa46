"""Traces a scenario's step into a static graph of torch operations."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

from pact_envs.vmas.scenario import make_scenario, reset_scenario, step_scenario
from pact_envs.vmas.settings import ScenarioSettings
from pact_envs.vmas.variables import (
    Container,
    find_batched_tensors,
    find_containers,
    isolate_changes,
)
from pact_envs.vmas.worlds import TraceableWorld

PROBE_RESETS = 8  # that must leave the shared variables unchanged


class TracingError(ValueError):
    """A scenario's step is not one static graph."""


@dataclass(frozen=True)
class StateLayout:
    """Maps a scenario's per-env tensors to the rows of one float32 matrix, (rows, batch)."""

    variables: Sequence[tuple[str, Any]]  # a container's path, and a key in it
    shapes: Sequence[tuple[int, ...]]  # without the batch axis
    dtypes: Sequence[torch.dtype]

    @property
    def row_count(self) -> int:
        """The number of values in one env's state."""
        return sum(map(math.prod, self.shapes))

    def get_tensors(self, containers: Mapping[str, Any]) -> list[Tensor]:
        """Return the scenario's tensors, in the order of the rows."""
        return [containers[path][key] for path, key in self.variables]

    def pack_state(self, containers: Mapping[str, Any]) -> Tensor:
        """Return a copy of the scenario's state."""
        return pack_tensors(self.get_tensors(containers))

    def unpack_state(self, state: Tensor, containers: Mapping[str, Any]) -> None:
        """Replace the scenario's tensors with copies of the rows of `state`."""
        parts = state.split([math.prod(shape) for shape in self.shapes])
        for (path, key), shape, dtype, rows in zip(
            self.variables, self.shapes, self.dtypes, parts, strict=True
        ):
            values = rows.T.reshape(state.shape[1], *shape)
            containers[path][key] = values.to(
                dtype, copy=True, memory_format=torch.contiguous_format
            )


@dataclass(frozen=True)
class TracedStep:
    """A step as a function from (state, actions) to (changed state rows, flat results).

    The results are the two tensors of `step_scenario`, flattened and concatenated.
    """

    function: Any
    layout: StateLayout
    changed_rows: Tensor  # the indices in the state of the function's first output
    action_shape: tuple[int, ...]  # (n, batch, act)


def pack_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """Return tensors of shape (batch, ...) as one float32 matrix of shape (rows, batch)."""
    return torch.cat([values.reshape(len(values), -1).T.float() for values in tensors])


def run_first_step(scenario: Any, info_keys: Sequence[str]) -> Tensor:
    """Step once and reset, so that lazily created attributes exist. Returns the zero actions."""
    agents = scenario.world.policy_agents
    shape = len(agents), scenario.world.batch_dim, max(agent.action_size for agent in agents)
    actions = torch.zeros(shape, dtype=torch.float32)
    step_scenario(scenario, actions, info_keys)
    reset_scenario(scenario, None)
    return actions


def trace_step(scenario: Any, settings: ScenarioSettings, info_keys: Sequence[str]) -> TracedStep:
    """Trace a new scenario's step on the CPU. The result's `function` is a `GraphModule`.

    Raises:
        TracingError: The step branches on the state or draws random numbers, or the step or the
            reset changes a variable that is not a per-env tensor.
    """
    actions = run_first_step(scenario, info_keys)
    containers = find_containers(scenario)
    layout = _find_layout(containers, settings, info_keys)
    with isolate_changes(containers, settings.batch) as changed_names:
        step_scenario(scenario, actions, info_keys)
    for _ in range(PROBE_RESETS):
        with isolate_changes(containers, settings.batch) as names:
            reset_scenario(scenario, None)
        changed_names += names
    if changed_names:
        raise TracingError(f"it changes {changed_names[0]}, which is not a per-env tensor")
    changed_mask: list[bool] = []

    def compute_step(state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        layout.unpack_state(state, containers)
        before = [(values, values._version) for values in layout.get_tensors(containers)]
        with TraceableWorld.install(scenario.world), _StaticMasks():
            results = step_scenario(scenario, actions, info_keys)
        changed_tensors = []
        for new, (old, version) in zip(layout.get_tensors(containers), before, strict=True):
            is_changed = new is not old or new._version != version
            changed_mask.extend([is_changed] * math.prod(old.shape[1:]))
            changed_tensors += [new] * is_changed
        return pack_tensors(changed_tensors), torch.cat([values.flatten() for values in results])

    state = layout.pack_state(containers)
    with isolate_changes(containers, settings.batch):
        try:
            graph = make_fx(compute_step, _error_on_data_dependent_ops=False)(state, actions)
        except (AssertionError, IndexError, RuntimeError, TypeError) as error:
            raise TracingError(f"tracing its step raised {error!r}") from error
    _require_static_graph(graph)
    changed_rows = torch.tensor(changed_mask).nonzero()[:, 0]
    return TracedStep(graph, layout, changed_rows, tuple(actions.shape))


def _find_layout(
    containers: dict[str, Container], settings: ScenarioSettings, info_keys: Sequence[str]
) -> StateLayout:
    """A second batch size separates per-env tensors from constants of the same length."""
    probe_batch = 3 if settings.batch == 2 else 2
    probe = make_scenario(settings, probe_batch)
    run_first_step(probe, info_keys)
    in_probe = set(find_batched_tensors(find_containers(probe), probe_batch))
    variables = [v for v in find_batched_tensors(containers, settings.batch) if v in in_probe]
    tensors = [containers[path][key] for path, key in variables]
    return StateLayout(
        variables, [values.shape[1:] for values in tensors], [values.dtype for values in tensors]
    )


class _StaticMasks(TorchFunctionMode):
    """Rewrites `x[mask] = f(y[mask])`, whose shapes depend on the data, as a `where`.

    Any other use of `y[mask]` changes its result, which the comparison with VMAS detects.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        is_indexing = func in (Tensor.__getitem__, Tensor.__setitem__)
        if not (is_indexing and isinstance(args[1], Tensor) and args[1].dtype == torch.bool):
            return func(*args, **kwargs or {})
        if func is Tensor.__getitem__:
            return args[0].clone()
        target, mask, value = args
        mask = mask.reshape(*mask.shape, *[1] * (target.ndim - mask.ndim))
        target.copy_(torch.where(mask, value, target))
        return None


def _require_static_graph(graph: GraphModule) -> None:
    """Reject values that left the graph while depending on its inputs, and remove the others."""
    dependent_nodes: set[torch.fx.Node] = set()
    for node in list(graph.graph.nodes):
        tags = getattr(node.target, "tags", ())
        if torch.Tag.nondeterministic_seeded in tags:
            raise TracingError(f"its step draws random numbers ({node.target})")
        if node.op == "placeholder" or dependent_nodes.intersection(node.all_input_nodes):
            dependent_nodes.add(node)
            if (
                torch.Tag.data_dependent_output in tags
                or node.target is torch.ops.aten.nonzero.default
            ):
                raise TracingError(f"its step branches on the state in Python ({node.target})")
        elif torch.Tag.data_dependent_output in tags and not node.users:
            graph.graph.erase_node(node)
    graph.graph.eliminate_dead_code()


def move_graph(graph: GraphModule, device: torch.device) -> None:
    """Make a traced graph create and keep all its tensors on `device`."""
    for node in graph.graph.nodes:
        node.meta = {}  # it describes a CPU tensor
        if "device" in node.kwargs:
            node.update_kwarg("device", device)
        if node.op == "get_attr":
            setattr(graph, node.target, getattr(graph, node.target).to(device))
    graph.recompile()
