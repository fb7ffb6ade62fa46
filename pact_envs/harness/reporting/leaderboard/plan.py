"""The leaderboard's rows, each with the settings that train it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pact_envs.harness.reporting.grouping import CONTROL_POLICIES, FIXED_POLICIES
from pact_envs.harness.reporting.labels import format_method_name
from pact_envs.harness.reporting.reference import REFERENCE_ALGORITHM, get_reference_learner_name
from pact_registry import DEFAULT_SIGMA, IDS
from pact_registry.suites import SUITES
from pact_wrappers import STACKS

OBERRHEIN, BALANCE = "pact/MAPDN-Oberrhein-v0", "pact/VMAS-Balance-v0"
ANT, URB = "pact/Ant-v0", "pact/URB-v0"
PAPER_TASKS = SUITES["paper"].benchmarks

# HARL's algorithms take MAPPO's width, gamma, num_envs, rollout, epochs, minibatches and lr.
_MAPPO_DEFAULTS = {
    OBERRHEIN: (32, 0.5, 128, 16, 2, 8, 0.002),
    BALANCE: (64, 0.95, 512, 16, 2, 8, 0.003),
    ANT: (64, 0.98, 64, 32, 4, 8, 0.001),
    URB: (16, 0, 1, 16, 4, 1, 0.003),
}
# HARL's initial deviation is 0.73 times std_y_coef.
_STD_Y_COEFS = {OBERRHEIN: 0.34, BALANCE: 0.83, ANT: 0.83, URB: 0.5}


@dataclass(frozen=True)
class Row:
    """One method on one task. The fields up to `privileged` are the arguments of `bench`.

    Attributes:
        step_size_parameter: The parameter that the method's search varies.
        library_step_size: Its default, if another library sets it and `params` does not.
    """

    env: str
    steps: int
    name: str
    algorithm: str
    params: Mapping[str, Any] = field(default_factory=dict)
    stack: str = "none"
    sigma: tuple[float, ...] = (DEFAULT_SIGMA,)
    seeds: int = 3
    trust: float | None = None
    observe: tuple[str, ...] = ()
    headroom: bool = False
    privileged: bool = False
    step_size_parameter: str = "lr"
    library_step_size: float | None = None

    @property
    def label(self) -> str:
        """The row's name on the page, without marks."""
        return format_row_label(self.name, self.stack, self.trust, self.headroom)

    @property
    def has_search(self) -> bool:
        """False for a fixed policy, a task with only a card, and a variant of another row."""
        is_learner = self.algorithm not in FIXED_POLICIES
        return is_learner and self.env in PAPER_TASKS and self.label == self.name


def format_row_label(name: str, stack: str, trust: float | None, headroom: bool) -> str:
    """Return a label such as `MAPPO + PACT (trust 1)`."""
    label = format_method_name(name, stack) + ("" if trust is None else f" (trust {trust:g})")
    return label + " (headroom)" * headroom


@dataclass(frozen=True)
class _RowFactory:
    env: str
    steps: int

    @property
    def learner(self) -> str:
        return get_reference_learner_name(IDS[self.env][0])

    def make_row(self, name: str, algorithm: str, params: dict[str, Any], **fields: Any) -> Row:
        return Row(self.env, self.steps, name, algorithm, params, **fields)

    def make_algorithm(
        self, name: str, key: str | None = None, checkpoints: int = 1, **fields: Any
    ) -> Row:
        """One of the package's algorithms, whose `key` is by default `name` in snake case."""
        key = key or name.lower().replace(" ", "_").replace("-", "_")
        params = {"algorithm": key, "checkpoints": checkpoints}
        return self.make_row(name, REFERENCE_ALGORITHM, params, **fields)

    def make_baseline(self, name: str, privileged: bool = False, **params: Any) -> Row:
        """A baseline that wraps the reference learner."""
        algorithm = f"pact_envs.learners.baselines:{name.lower().replace('-', '_')}"
        params = {"learner": "algorithms", "algorithm": self.learner, "checkpoints": 1, **params}
        return self.make_row(name, algorithm, params, privileged=privileged)

    def make_benchmarl(self, name: str, lr: float, **params: Any) -> Row:
        params = {"algorithm": name.lower(), **params}
        return self.make_row(
            name, "pact_envs.learners.benchmarl:train", params, library_step_size=lr
        )

    def make_harl(self, name: str) -> Row:
        hidden, gamma, num_envs, rollout, epochs, minibatches, lr = _MAPPO_DEFAULTS[self.env]
        params: dict[str, Any] = {"algorithm": name.lower(), "hidden_sizes": [hidden, hidden]}
        params |= {"gamma": gamma, "use_feature_normalization": False}
        if name == "HASAC":
            params |= {"num_envs": min(num_envs, 32), "batch_size": min(self.steps // 4, 128)}
            params |= {"lr": 0.001, "critic_lr": 0.001, "polyak": 0.02, "n_step": 1}
        else:
            params |= {"num_envs": num_envs, "rollout": rollout, "critic_lr": lr, "gae_lambda": 0.9}
            params |= {"critic_epoch": epochs, "critic_num_mini_batch": minibatches}
            params |= {"std_y_coef": _STD_Y_COEFS[self.env]}
        if name == "HAPPO":  # HAA2C's loss is not clipped, and diverges with so many steps
            params |= {"ppo_epoch": epochs, "actor_num_mini_batch": minibatches}
            params |= {"lr": lr, "entropy_coef": 0}
        row = self.make_row(name, "pact_envs.learners.harl:train", params)
        if name == "HATRPO":
            return replace(row, step_size_parameter="kl_threshold", library_step_size=0.01)
        return replace(row, library_step_size=0.0005) if name == "HAA2C" else row

    def iterate_stacks(self, *stacks: str, seeds: int = 5, checkpoints: int = 1) -> Iterator[Row]:
        """The controls, and the reference learner alone and under each of `stacks`."""
        sigma = (0.0, DEFAULT_SIGMA)
        for name in CONTROL_POLICIES:
            yield self.make_row(name, name, {}, sigma=sigma, seeds=seeds)
        learner = self.make_algorithm(self.learner.upper(), checkpoints=checkpoints, seeds=seeds)
        yield replace(learner, sigma=sigma)
        yield from (replace(learner, stack=stack) for stack in stacks)

    def iterate_common_baselines(self, success: float) -> Iterator[Row]:
        """`success` is DORAEMON's: the return halfway from idle to the unharmed learner."""
        names = "IPPO", "recurrent IPPO", "recurrent MAPPO", "LIAM", "ERNIE", "Deep FP"
        yield from map(self.make_algorithm, names)
        yield self.make_algorithm("PMPG", "ipga")
        yield self.make_algorithm("LCPO", privileged=True, step_size_parameter="anchor_kl")
        oracle = self.make_algorithm("Oracle-A(t)", self.learner, privileged=True)
        yield replace(oracle, observe=("driver",), seeds=3 if self.env == URB else 5)
        yield from map(self.make_baseline, ("QCD", "DR"))
        yield from (self.make_baseline(name, privileged=True) for name in ("RMA", "UP-OSI"))
        yield self.make_baseline("DORAEMON", success=success)
        yield from map(self.make_harl, ("HAPPO", "HATRPO"))


def _iterate_rows() -> Iterator[Row]:
    stacks = [stack for stack in STACKS if stack != "none"]

    task = _RowFactory(OBERRHEIN, 300_000)
    yield from task.iterate_stacks(*stacks)
    yield from (task.make_algorithm("MAPPO", stack="pact", trust=t, seeds=5) for t in (0.95, 1.0))
    yield from task.iterate_common_baselines(success=-1.26)
    task = _RowFactory(OBERRHEIN, 100_000)
    yield from (task.make_algorithm("MATD3", stack=stack) for stack in ("none", "pact"))
    task = _RowFactory(OBERRHEIN, 30_000)
    yield task.make_harl("HASAC")
    yield task.make_benchmarl("MADDPG", 0.001, share_policy_params=True)
    yield from map(task.make_algorithm, ("WISDOM", "LILAC", "TPA", "M3W"))

    task = _RowFactory(BALANCE, 1_000_000)
    yield from task.iterate_stacks(*stacks)
    yield task.make_algorithm("MAPPO", headroom=True, observe=("channels",))
    yield from task.iterate_common_baselines(success=31)
    yield from map(task.make_algorithm, ("DGN", "MF-AC", "MF-AC-T", "CommNet", "TarMAC"))
    task = _RowFactory(BALANCE, 50_000)
    yield task.make_harl("HASAC")
    yield from map(task.make_algorithm, ("WISDOM", "M3W"))

    task = _RowFactory(ANT, 300_000)
    yield from task.iterate_stacks(*stacks, checkpoints=4)
    yield from map(task.make_harl, ("HAPPO", "HATRPO", "HAA2C"))

    task = _RowFactory(URB, 1_000)
    yield from task.iterate_stacks(*(stack for stack in stacks if stack != "overdrive"))
    yield task.make_row("Greedy", "host", {"host": "greedy"})
    yield from task.iterate_common_baselines(success=-3.67)
    yield from (task.make_benchmarl(name, 0.003) for name in ("VDN", "QMIX"))
    yield from map(task.make_algorithm, ("MAPPO", "DGN", "MF-Q", "WISDOM", "M3W"))
    yield _RowFactory(URB, 300).make_harl("HASAC")

    # The tasks that have only a validity card.
    for env in ("pact/MAPDN-v0", "pact/HalfCheetah-v0"):
        yield from _RowFactory(env, 300_000).iterate_stacks("oracle", "overdrive", "pact", seeds=3)
    for env in ("pact/VMAS-Transport-v0", "pact/VMAS-Navigation-v0"):
        yield from _RowFactory(env, 1_000_000).iterate_stacks("oracle", "overdrive", seeds=3)


ROWS = tuple(_iterate_rows())
