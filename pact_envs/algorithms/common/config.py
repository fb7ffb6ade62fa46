"""Frozen configuration dataclasses, built from defaults, task presets and a run's parameters."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin, get_type_hints

import torch

from pact_registry import Entry
from pact_wrappers.validation import validate_boolean, validate_integer, validate_number


def _validate_positive(name: str, value: Any) -> float:
    if validate_number(name, value) <= 0:
        raise ValueError(f"{name} must be greater than 0, got {value!r}")
    return float(value)


def _validate_device(name: str, value: Any) -> str:
    try:
        torch.ones(1, device=str(value)).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(
            f"{name} must be an available torch device, such as 'cpu' or 'cuda', got {value!r}"
        ) from error
    return str(value)


# A field's annotation is its validator. `bool` and `Literal[...]` are validated too.
PositiveInt = Annotated[int, partial(validate_integer, low=1)]
NonNegativeInt = Annotated[int, partial(validate_integer, low=0)]
FiniteFloat = Annotated[float, validate_number]
PositiveFloat = Annotated[float, _validate_positive]
NonNegativeFloat = Annotated[float, partial(validate_number, low=0)]
UnitFloat = Annotated[float, partial(validate_number, low=0, high=1)]

Presets = Mapping[str, Mapping[str, Any]]
"""Defaults by kind of task. A key is an `Entry.simulator`, or `SINGLE_STEP`."""

VMAS, FEEDER, MUJOCO, SINGLE_STEP = "vmas", "pandapower", "gymnasium_robotics", "single_step"


@dataclass(frozen=True)
class LearnerConfig:
    """The parameters of every algorithm.

    A subclass's field defaults override its bases' presets, and its `PRESETS` override both.

    Attributes:
        num_envs: The number of parallel envs.
        rollout: The steps that each env takes in one iteration, between two updates.
        gamma: The discount.
        lr: Adam's learning rate.
        max_grad_norm: The limit on a gradient's norm.
        hidden: The width of the hidden layers.
        layers: The number of hidden layers.
        activation: The hidden layers' activation function.
        share_parameters: Whether all agents use one network, which is given the agent's index.
        checkpoints: The number of points on the learning curve, the final policy's included.
            The training state is saved at each of the others.
        device: The torch device to train on.
        threads: The number of CPU threads that torch uses.
    """

    PRESETS: ClassVar[Presets] = {
        FEEDER: {"gamma": 0.5},
        VMAS: {"gamma": 0.95},
        MUJOCO: {"gamma": 0.98, "share_parameters": False},
        SINGLE_STEP: {"num_envs": 1, "share_parameters": False},
    }
    MIN_ITERATIONS: ClassVar[int] = 32  # the default `num_envs` shrinks to leave this many

    num_envs: PositiveInt = 32
    rollout: PositiveInt = 1
    gamma: UnitFloat = 0.97
    lr: PositiveFloat = 1e-3
    max_grad_norm: PositiveFloat = 10.0
    hidden: PositiveInt = 64
    layers: NonNegativeInt = 2
    activation: Literal["relu", "tanh"] = "relu"
    share_parameters: bool = True
    checkpoints: PositiveInt = 5
    device: Annotated[str, _validate_device] = "cpu"
    threads: PositiveInt = 1

    def __post_init__(self) -> None:
        annotations = get_type_hints(type(self), include_extras=True)
        for field in dataclasses.fields(self):
            value = _validate_field(field.name, getattr(self, field.name), annotations[field.name])
            object.__setattr__(self, field.name, value)


ConfigT = TypeVar("ConfigT", bound=LearnerConfig)


def make_config(
    config_class: type[ConfigT], algorithm: str, params: Mapping[str, Any], entry: Entry, steps: int
) -> ConfigT:
    """Return the configuration of one run.

    Args:
        config_class: The algorithm's dataclass.
        algorithm: The algorithm's name, for error messages.
        params: The run's explicit parameters.
        entry: The task, which selects the presets.
        steps: The budget. The default `num_envs` and `rollout` shrink to fit it.
    """
    names = [field.name for field in dataclasses.fields(config_class)]
    if unknown := [key for key in params if key not in names]:
        raise ValueError(
            f"{algorithm} has no parameter {unknown[0]!r}; its parameters are "
            f"{', '.join(sorted(names))}"
        )
    defaults: dict[str, Any] = {}
    for base in reversed(config_class.__mro__):
        attributes = vars(base)
        defaults |= {key: attributes[key] for key in inspect.get_annotations(base) if key in names}
        presets = attributes.get("PRESETS", {})
        defaults |= presets.get(entry.simulator, {})
        if entry.single_step_episodes:
            defaults |= presets.get(SINGLE_STEP, {})
    return _fit_rollout_to_budget(config_class(**defaults | dict(params)), params, steps)


def _fit_rollout_to_budget(config: ConfigT, params: Mapping[str, Any], steps: int) -> ConfigT:
    num_envs, rollout = config.num_envs, config.rollout
    if "num_envs" not in params:
        num_envs = max(1, min(num_envs, steps // (config.MIN_ITERATIONS * rollout)))
    if "rollout" not in params:
        rollout = max(1, min(rollout, steps // (4 * num_envs)))
    if num_envs * rollout > steps:
        raise ValueError(
            f"num_envs × rollout must be at most the budget of {steps:,} steps, "
            f"got {num_envs:,} × {rollout:,}"
        )
    return dataclasses.replace(config, num_envs=num_envs, rollout=rollout)


def _validate_field(name: str, value: Any, annotation: Any) -> Any:
    if annotation is bool:
        return validate_boolean(name, value)
    if get_origin(annotation) is Literal:
        if value not in (choices := get_args(annotation)):
            raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}")
        return value
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0](name, value)
    raise TypeError(f"the field {name} must have a validating annotation, got {annotation!r}")
