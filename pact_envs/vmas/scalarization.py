"""Lowers the traced graph of one env to a program of scalar operations.

The graph runs on tensors of instruction indices, in place of numbers. So torch itself evaluates the
operators that only move elements, with their views and aliasing. Equal instructions are merged.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from pact_envs.vmas.tracing import TracingError

LIBRARY_FUNCTIONS = (
    *("sqrt", "exp", "log", "log1p", "floor", "ceil", "trunc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "tanh"),
)
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# C++ expressions, whose functions are in runtime.hpp. The operands follow the operator's schema.
ELEMENTWISE_TEMPLATES = {
    "add": "{0} + {2} * {1}",
    "sub": "{0} - {2} * {1}",
    "rsub": "{1} - {2} * {0}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "reciprocal": "1 / {0}",
    "abs": "maximum({0}, -{0})",
    "sign": "to_number({0} > 0) - to_number({0} < 0)",
    "minimum": "minimum({0}, {1})",
    "maximum": "maximum({0}, {1})",
    "clamp": "minimum(maximum({0}, {1}), {2})",
    "clamp_min": "maximum({0}, {1})",
    "clamp_max": "minimum({0}, {1})",
    "where": "{0} != 0 ? {1} : {2}",
    "masked_fill": "{1} != 0 ? {2} : {0}",
    "nan_to_num": "{0} != {0} ? {1} : {0} == INFINITY ? {2} : {0} == -INFINITY ? {3} : {0}",
    "isnan": "to_number({0} != {0})",
    "pow": "map_lanes<power>({0}, {1})",
    "atan2": "map_lanes<atan2f>({0}, {1})",
    "remainder": "map_lanes<floor_modulo>({0}, {1})",
    "logaddexp": "log_add_exp({0}, {1})",
    **{name: f"map_lanes<{name}f>({{0}})" for name in LIBRARY_FUNCTIONS},
    **{name: f"to_number({{0}} {symbol} {{1}})" for name, symbol in COMPARISONS.items()},
    "logical_not": "to_number({0} == 0)",
    "logical_and": "to_number(({0} != 0) & ({1} != 0))",
    "logical_or": "to_number(({0} != 0) | ({1} != 0))",
    "logical_xor": "to_number(({0} != 0) ^ ({1} != 0))",
}
FLOAT32_MAX = torch.finfo(torch.float32).max
OPTIONAL_OPERANDS = {  # the values that None stands for
    "min": -math.inf,
    "max": math.inf,
    "nan": 0.0,
    "posinf": FLOAT32_MAX,
    "neginf": -FLOAT32_MAX,
}
SUM, MINIMUM, MAXIMUM = "{0} + {1}", "minimum({0}, {1})", "maximum({0}, {1})"
REDUCTION_TEMPLATES = {
    **dict.fromkeys(("sum", "mean", "linalg_vector_norm"), SUM),
    **dict.fromkeys(("min", "amin"), MINIMUM),
    **dict.fromkeys(("max", "amax"), MAXIMUM),
    "all": ELEMENTWISE_TEMPLATES["logical_and"],
    "any": ELEMENTWISE_TEMPLATES["logical_or"],
}
COPY_OPERATORS = {"cat", "stack", "clone", "repeat", "flip", "roll", "_unsafe_view"}
FACTORY_OPERATORS = {"zeros", "ones", "full", "scalar_tensor", "arange", "linspace", "eye"}
FACTORY_OPERATORS |= {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
BATCH_ANY = "whether {0} is non-zero in any env"  # not C++: `native.py` implements it


class Instruction(NamedTuple):
    """An expression, and the indices of the earlier instructions that fill its fields."""

    template: str
    operands: tuple[int, ...]


class ScalarProgram(NamedTuple):
    """Instructions, and the indices of those that give each element of the graph's outputs.

    The elements of the graph's inputs are `inputs[0]`, `inputs[1]` and so on, in row-major order.
    """

    instructions: list[Instruction]
    outputs: list[int]


def scalarize_graph(graph: GraphModule) -> ScalarProgram:
    """Return the program of a graph that was traced with one env.

    Raises:
        TracingError: The graph has an unsupported operator.
    """
    interpreter = _Scalarizer(graph)
    outputs = torch.cat([indices.flatten() for indices in interpreter.run()])
    return ScalarProgram(list(interpreter.indices), outputs.tolist())


class _Scalarizer(Interpreter):
    """Runs a graph on int64 tensors of instruction indices."""

    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.indices: dict[Instruction, int] = {}
        self._input_count = 0

    def run_node(self, node: Node) -> Any:
        example: Any = node.meta.get("val")
        if node.op == "placeholder":
            start, self._input_count = self._input_count, self._input_count + example.numel()
            indices = [
                self._emit_instruction(f"inputs[{k}]") for k in range(start, self._input_count)
            ]
            return torch.tensor(indices).view(example.shape)
        if node.op == "get_attr":
            return self._emit_constants(super().run_node(node))
        operator: Any = node.target
        if not hasattr(operator, "overloadpacket"):  # the output, or an item of a tuple
            return super().run_node(node)
        name = operator.overloadpacket.__name__
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if name in COPY_OPERATORS or operator.is_view:
            return operator(*args, **kwargs)
        if name in FACTORY_OPERATORS:
            result = self._emit_constants(operator(*args, **kwargs | {"dtype": example.dtype}))
        else:
            arguments = {
                parameter.name: args[position]
                if position < len(args)
                else kwargs.get(parameter.name, parameter.default_value)
                for position, parameter in enumerate(operator._schema.arguments)
            }
            result = self._lower_operator(operator, name.removesuffix("_"), arguments, example)
            if isinstance(result, tuple):
                return result
            if name.endswith("_"):
                return args[0].copy_(result)
        # Later views may depend on the strides.
        return torch.empty_like(
            torch.empty_strided(example.shape, example.stride()), dtype=torch.int64
        ).copy_(result)

    def _lower_operator(
        self, operator: Any, name: str, arguments: dict[str, Any], example: Any
    ) -> Any:
        first, *others = arguments.values()
        if name in ("_to_copy", "lift_fresh_copy", "copy", "fill"):
            return self._cast_values(
                others[0] if name in ("copy", "fill") else first, example.dtype
            )
        if name.startswith("bitwise_") and example.dtype == torch.bool:
            name = name.replace("bitwise_", "logical_")
        if name in ELEMENTWISE_TEMPLATES and "rounding_mode" not in arguments:
            operands = [OPTIONAL_OPERANDS[k] if v is None else v for k, v in arguments.items()]
            result = self._map_elements(ELEMENTWISE_TEMPLATES[name], *operands)
            # The sum of two booleans is their disjunction.
            return self._cast_values(result, example.dtype) if name == "add" else result
        if operator is torch.ops.aten.any.default:
            # With more envs, the operand also has a batch axis.
            return self._map_elements(
                BATCH_ANY, self._fold_terms(REDUCTION_TEMPLATES["any"], first.flatten())
            )
        has_axes = arguments.get("dim") not in (None, [])
        if name in REDUCTION_TEMPLATES and has_axes and arguments.get("ord", 2) == 2:
            return self._reduce_axes(name, first, arguments["dim"], arguments["keepdim"])
        if name in ("bmm", "mm"):
            products = self._map_elements("{0} * {1}", first.unsqueeze(-1), others[0].unsqueeze(-3))
            return self._fold_terms(SUM, products.movedim(-2, 0))
        if name == "constant_pad_nd":
            return operator(first, others[0], int(self._emit_constants(others[1])))
        raise TracingError(f"its step uses {operator}, which the compiler does not support")

    def _reduce_axes(
        self, name: str, indices: Tensor, dim: int | Sequence[int], keepdim: bool
    ) -> Any:
        dims = sorted(axis % indices.ndim for axis in ([dim] if isinstance(dim, int) else dim))
        terms = indices.movedim(dims, list(range(len(dims))))
        shape = [1 if axis in dims else size for axis, size in enumerate(indices.shape)]
        terms = terms.reshape(-1, *(shape if keepdim else terms.shape[len(dims) :]))
        if name == "linalg_vector_norm":
            sum_of_squares = self._fold_terms(SUM, self._map_elements("{0} * {0}", terms))
            return self._map_elements(ELEMENTWISE_TEMPLATES["sqrt"], sum_of_squares)
        result = self._fold_terms(REDUCTION_TEMPLATES[name], terms)
        if name in ("min", "max"):  # also the first position of the extreme
            positions = self._emit_constants(len(terms) - 1).expand_as(result)
            for position in reversed(range(len(terms) - 1)):
                operands = terms[position], result, position, positions
                positions = self._map_elements("{0} == {1} ? {2} : {3}", *operands)
            return result, positions
        return self._map_elements("{0} / {1}", result, len(terms)) if name == "mean" else result

    def _fold_terms(self, template: str, terms: Tensor) -> Tensor:
        """Combine `terms` along their first axis."""
        return reduce(partial(self._map_elements, template), terms.unbind())

    def _cast_values(self, indices: Any, dtype: torch.dtype) -> Tensor:
        if dtype == torch.bool:
            return self._map_elements("to_number({0} != 0)", indices)
        if dtype.is_floating_point:
            return indices if isinstance(indices, Tensor) else self._emit_constants(indices)
        return self._map_elements(ELEMENTWISE_TEMPLATES["trunc"], indices)

    def _map_elements(self, template: str, *operands: Any) -> Tensor:
        """Emit one instruction for each element of the broadcast tensors and Python numbers."""
        tensors = [x if isinstance(x, Tensor) else self._emit_constants(x) for x in operands]
        rows = torch.stack(torch.broadcast_tensors(*tensors), dim=-1)
        indices = [
            self._emit_instruction(template, *row) for row in rows.view(-1, len(operands)).tolist()
        ]
        return torch.tensor(indices, dtype=torch.int64).view(rows.shape[:-1])

    def _emit_constants(self, values: Any) -> Tensor:
        values = torch.as_tensor(values, dtype=torch.float32)
        bit_patterns = values.flatten().view(torch.int32).tolist()
        indices = [self._emit_instruction(f"from_bits({bits})") for bits in bit_patterns]
        return torch.tensor(indices, dtype=torch.int64).view(values.shape)

    def _emit_instruction(self, template: str, *operands: int) -> int:
        return self.indices.setdefault(Instruction(template, operands), len(self.indices))
