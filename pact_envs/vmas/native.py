"""Compiles a scalar program to machine code that steps eight envs with each instruction."""

import ctypes
import os
import platform
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from platformdirs import user_cache_path
from torch import Tensor

from pact_envs.utils.files import hash_json, write_atomically
from pact_envs.vmas.scalarization import BATCH_ANY, ScalarProgram, scalarize_graph
from pact_envs.vmas.tracing import TracedStep

# Without contraction, a product is rounded before it is added, as in torch.
COMPILER_FLAGS = ("-O2", "-ftree-vectorize", "-fno-math-errno", "-ffp-contract=off", "-Wno-psabi")
FUNCTION_LENGTH = 400  # instructions: a compiler's time grows faster than a function's length
PARAMETERS = "const Lanes* inputs, Lanes* outputs, Lanes* slots, const Lanes* flags, Lanes* seen"


class _Sizes(NamedTuple):
    """The numbers of values for one env, and of slots and batch-wide conditions."""

    state: int
    agents: int
    action: int
    changed_state: int
    observations: int
    scalars: int
    slots: int
    flags: int


class NativeStep:
    """The function of a `TracedStep` for any batch size, from the step of one env.

    Args:
        step: Traced with one env.
        observation_count: The number of values in one env's observations.
    """

    def __init__(self, step: TracedStep, observation_count: int) -> None:
        program = scalarize_graph(step.function)
        source, slot_count, flag_count = generate_source(program)
        changed_count = len(step.changed_rows)
        self._sizes = _Sizes(
            step.layout.row_count,
            step.action_shape[0],
            step.action_shape[2],
            changed_count,
            observation_count,
            len(program.outputs) - changed_count - observation_count,
            slot_count,
            flag_count,
        )
        self._size_array = torch.tensor(self._sizes)
        self._flags = torch.ones(flag_count, dtype=torch.bool)  # the last step's: a first guess
        self._run_step = _load_library(source).run_step
        self._run_step.argtypes = [ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_void_p] * 5]
        self._run_step.restype = None

    def __call__(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        sizes, batch = self._sizes, state.shape[1]
        inputs = state.contiguous(), actions.contiguous()
        outputs = (
            state.new_empty(sizes.changed_state, batch),
            state.new_empty(batch * (sizes.observations + sizes.scalars)),
        )
        pointers = [tensor.data_ptr() for tensor in (*inputs, *outputs, self._flags)]
        self._run_step(self._size_array.data_ptr(), batch, *pointers)
        return outputs


def find_compiler() -> str:
    """Return the C++ compiler's path, or raise a RuntimeError."""
    if (path := shutil.which(compiler := os.environ.get("CXX", "c++"))) is None:
        raise RuntimeError(
            f"compile=True needs a C++ compiler, and {compiler!r} was not found: install g++ or "
            "clang++, name it in the environment variable CXX, or pass compile=False"
        )
    return path


def generate_source(program: ScalarProgram) -> tuple[str, int, int]:
    """Return the C++ source, its number of slots, and its number of batch-wide conditions.

    A slot holds a value that is used outside the function that computes it.
    """
    instructions, used_indices = program.instructions, set(program.outputs)
    for index in reversed(range(len(instructions))):
        if index in used_indices:
            used_indices.update(instructions[index].operands)
    order = [index for index in sorted(used_indices) if instructions[index].operands]
    function_indices = {index: position // FUNCTION_LENGTH for position, index in enumerate(order)}
    bodies: list[list[str]] = [[] for _ in range(len(order) // FUNCTION_LENGTH + 1)]
    slots: dict[int, str] = {}

    def format_operand(index: int, function_index: int) -> str:
        if index not in function_indices:  # an input or a constant
            return instructions[index].template
        if function_indices[index] == function_index:
            return f"v{index}"
        if index not in slots:
            slots[index] = f"slots[{len(slots)}]"
            bodies[function_indices[index]].append(f"{slots[index]} = v{index};")
        return slots[index]

    flag_count = 0
    for index, function_index in function_indices.items():
        template, operand_indices = instructions[index]
        operands = [format_operand(operand, function_index) for operand in operand_indices]
        if template == BATCH_ANY:
            bodies[function_index].append(f"seen[{flag_count}] += to_number({operands[0]} != 0);")
            template, flag_count = f"flags[{flag_count}]", flag_count + 1
        bodies[function_index].append(f"const Lanes v{index} = {template.format(*operands)};")
    for position, index in enumerate(program.outputs):
        function_index = function_indices.get(index, 0)
        value = format_operand(index, function_index)
        bodies[function_index].append(f"outputs[{position}] = {value};")

    lines = [Path(__file__).with_name("runtime.hpp").read_text(encoding="utf-8")]
    for number, body in enumerate(bodies):
        lines += [
            f"__attribute__((noinline)) static void part{number}({PARAMETERS}) {{",
            *body,
            "}",
        ]
    calls = [f"part{number}(inputs, outputs, slots, flags, seen);" for number in range(len(bodies))]
    lines += [f"static void compute_lanes({PARAMETERS}) {{", *calls, "}"]
    return "\n".join(lines), len(slots), flag_count


def _load_library(source: str) -> ctypes.CDLL:
    """Load the compiled `source` from the user's cache, or else compile it and try to cache it."""
    has_avx2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    flags = [*COMPILER_FLAGS, *["-mavx2"] * has_avx2, "-std=c++17", "-shared", "-fPIC"]
    key = hash_json([source, flags, platform.system(), platform.machine()])
    cached_path = user_cache_path("pact-envs") / "vmas" / f"{key}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(cached_path))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / cached_path.name
        command = [find_compiler(), *flags, "-o", str(path), "-x", "c++", "-"]
        process = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        if process.returncode:
            raise RuntimeError(f"compile=True failed in {command[0]}:\n{process.stderr[-2000:]}")
        with suppress(OSError):
            cached_path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(cached_path, path.read_bytes())
        return ctypes.CDLL(str(path))
