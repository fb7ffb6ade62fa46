"""Short row labels that still distinguish every method of a table."""

from collections import defaultdict
from collections.abc import Iterable

from pact_envs.harness.reporting.document import sanitize_text
from pact_envs.harness.reporting.grouping import (
    CONTROL_POLICIES,
    FIXED_POLICIES,
    MethodResults,
    format_keywords,
)
from pact_envs.harness.results import Run
from pact_wrappers import STACKS

_STACK_RANKS = {stack: rank for rank, stack in enumerate(STACKS)}


def get_short_name(run: Run) -> str:
    """Return the run's `--name`, or else its algorithm, which is abbreviated if it is built in."""
    if run.name != run.algorithm:
        return run.name
    if run.algorithm == "host" and "host" in run.params:
        return f"host {run.params['host']}"
    if not run.algorithm.startswith("pact_envs."):
        return run.algorithm
    module, _, function = run.algorithm.rpartition(":")
    words = [module.rpartition(".")[2] if function == "train" else function]
    if "algorithm" in run.params:
        words = [*(word for word in words if word != "algorithms"), str(run.params["algorithm"])]
    return " ".join(words)


def get_stack_label(stack: str) -> str:
    """Return the label of a built-in stack, or a user's `module:function` as it is."""
    return STACKS[stack].label if stack in STACKS else stack


def format_method_name(name: str, stack: str) -> str:
    """Return `name + stack`, or `name` for the stack `none`."""
    return f"{name} + {label}" if (label := get_stack_label(stack)) else name


def find_shared_observations(methods: Iterable[MethodResults]) -> list[str]:
    """Return the `info` keys that every trained method has in its observation."""
    runs = [method.sample_run for method in methods]
    runs = [run for run in runs if run.algorithm not in FIXED_POLICIES] or runs
    return [key for key in runs[0].observe if all(key in run.observe for run in runs)]


def assign_labels(methods: list[MethodResults], mark_reference: bool = True) -> None:
    """Set each method's labels, and sort `methods` into the order of a table's rows."""
    shared_observations = find_shared_observations(methods)
    methods_by_label: dict[str, list[MethodResults]] = defaultdict(list)
    for method in methods:
        method.label = format_label(method, shared_observations, mark_reference)
        methods_by_label[method.label].append(method)
    for duplicates in methods_by_label.values():
        if len(duplicates) > 1:
            disambiguate_labels(duplicates)
    for method in methods:
        method.cross_task_label = method.label
    methods.sort(key=_make_sort_key)


def format_label(
    method: MethodResults,
    shared_observations: list[str],
    mark_reference: bool = True,
    show_trust: bool = True,
) -> str:
    """Return the method's name and stack, with what it was given beyond the other rows."""
    run = method.sample_run
    observed_keys = () if run.algorithm in CONTROL_POLICIES else run.observe  # those read none
    extra_observations = [key for key in observed_keys if key not in shared_observations]
    annotations = {
        f"trust {run.trust or 0:g}": show_trust and run.trust is not None,
        f"sees {' and '.join(extra_observations)}": bool(extra_observations),
        "headroom": run.headroom,
        "privileged": run.privileged,
        describe_training(run): run.trained_under is not None,
        "reference": method.is_reference and mark_reference,
    }
    label = format_method_name(get_short_name(run), run.stack)
    suffix = ", ".join(text for text, applies in annotations.items() if applies)
    return sanitize_text(f"{label} ({suffix})" if suffix else label)


def disambiguate_labels(methods: list[MethodResults]) -> None:
    """Append to each of several equal labels the settings that its method does not share."""
    details = [_list_settings(method.sample_run) for method in methods]
    shared = set(details[0]).intersection(*details)
    for method, settings in zip(methods, details, strict=True):
        if differing := [setting for setting in settings if setting not in shared]:
            method.label += sanitize_text(f" [{', '.join(differing)}]")
    if len({method.label for method in methods}) < len(methods):  # such as lr=1 and lr="1"
        for number, method in enumerate(methods, 1):
            method.label += f" #{number}"


def _list_settings(run: Run) -> list[str]:
    return [
        run.algorithm,
        *format_keywords(run.params),
        f"{run.steps_budget:,} steps",
        f"{run.eval_episodes} episodes",
        f"source {run.source_hash[:8]}",
        f"stack source {(run.stack_hash or '')[:8]}",
        f"task source {(run.env_hash or '')[:8]}",
        f"sees {' then '.join(run.observe)}",
    ]


def describe_training(run: Run) -> str:
    """Return a transfer row's training σ, and what else differs from its evaluation."""
    if (training := run.trained_under) is None:
        return ""
    details = [f"transfer from σ = {training['sigma']:g}"]
    if training["stack"] != run.stack:
        details.append(f"with {get_stack_label(training['stack']) or 'no stack'}")
    if training["trust"] not in (None, run.trust):
        details.append(f"at trust {training['trust']:g}")
    if training["env_kwargs"] != run.env_kwargs:
        details.append(f"on {' '.join(format_keywords(training['env_kwargs'])) or 'the defaults'}")
    return " ".join(details)


def _make_sort_key(method: MethodResults) -> tuple[object, ...]:
    run = method.sample_run
    stack_rank = _STACK_RANKS.get(run.stack, len(_STACK_RANKS))
    group = method.is_reference, run.algorithm in CONTROL_POLICIES, run.trained_under is not None
    name = get_short_name(run)
    return *group, name.casefold(), name, stack_rank, method.label
