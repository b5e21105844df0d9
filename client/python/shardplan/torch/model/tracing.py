"""Turns a module into a Program with torch.export, without allocating or computing anything."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._ops import OpOverload
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.autograd.function import BackwardCFunction
from torch.export.graph_signature import InputKind
from torch.fx.node import map_arg
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from shardplan import v1
from shardplan.torch.model.program import Operation, Program, Ref, TensorInfo, storage_of


class UnsupportedModelError(ValueError):
    """The model does something that a static graph cannot describe."""


def flatten_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The leaves, by paths such as "args[0]" and "kwargs['labels']"."""
    return {
        name + pytree.keystr(path): leaf
        for name, tree in (("args", tuple(args)), ("kwargs", dict(kwargs)))
        for path, leaf in pytree.tree_leaves_with_path(tree)
    }


def trace(module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Program:
    """Traces on fake CPU tensors, as meta tensors would lose the constants that `forward` makes."""
    leaves, structure = pytree.tree_flatten((tuple(args), dict(kwargs)))
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    with mode:
        # One for each leaf: export would take `input_ids=x, labels=x` for a single input.
        fakes = [
            torch.empty(leaf.shape, dtype=leaf.dtype, device="cpu")
            if isinstance(leaf, torch.Tensor)
            else leaf
            for leaf in leaves
        ]
    custom_gradients: set[str] = set()
    with (
        _fake_weights(module, mode),
        torch.enable_grad(),
        module.register_forward_hook(
            lambda _module, _args, output: custom_gradients.update(_custom_gradients(output))
        ),
    ):
        exported = torch.export.export(
            module, *pytree.tree_unflatten(fakes, structure), strict=False
        )

    program = Program(
        operations=[],
        tensors={},
        weights={},
        tied_names={},
        state_keys=set(module.state_dict()),
        inputs=[],
        input_paths=list(flatten_arguments(args, kwargs)),
        outputs=[],
        custom_gradients=sorted(custom_gradients),
    )
    placeholders = _read_placeholders(exported, module, program)
    results = _Inliner(program).inline(exported.graph_module, placeholders)
    assert exported.call_spec.out_spec is not None
    output = pytree.tree_unflatten(results, exported.call_spec.out_spec)
    if isinstance(output, Mapping) and output.get("loss") is not None:
        results = [output["loss"]]
    program.outputs = [result.name for result in results if isinstance(result, Ref)]
    if not program.outputs:
        raise UnsupportedModelError("the model returns no tensor")
    return program


@contextlib.contextmanager
def _fake_weights(module: nn.Module, mode: FakeTensorMode) -> Iterator[None]:
    """Swaps in a fake for every parameter, buffer and tensor attribute. Tied ones stay tied."""
    tables: list[dict[str, Any]] = [
        table
        for child in module.modules()
        for table in (child._parameters, child._buffers, vars(child))
    ]
    slots = [
        (table, name, value)
        for table in tables
        for name, value in table.items()
        if isinstance(value, torch.Tensor)
    ]
    fakes: dict[int, torch.Tensor] = {}
    try:
        for table, name, value in slots:
            if id(value) not in fakes:
                shape, strides, dtype = value.shape, value.stride(), value.dtype
                with mode:
                    fake = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
                    is_parameter = isinstance(value, nn.Parameter)
                    fakes[id(value)] = (
                        nn.Parameter(fake, value.requires_grad) if is_parameter else fake
                    )
            table[name] = fakes[id(value)]
        yield
    finally:
        for table, name, value in slots:
            table[name] = value


def _custom_gradients(output: Any) -> Iterator[str]:
    stack = [leaf.grad_fn for leaf in pytree.tree_leaves(output) if isinstance(leaf, torch.Tensor)]
    seen = {None, *stack}
    while stack:
        if (node := stack.pop()) is None:
            continue
        # A torch.library operator stays one node, and keeps its backward pass.
        if isinstance(node, BackwardCFunction) and "GeneratedBackwardFor" not in node.name():
            yield node.name().removesuffix("Backward")
        unseen = {following for following, _ in node.next_functions} - seen
        seen |= unseen
        stack.extend(unseen)


def _read_placeholders(
    exported: torch.export.ExportedProgram, module: nn.Module, program: Program
) -> list[Any]:
    """Adds weights and inputs to `program`. A tied weight takes the first of its names."""
    own: dict[str, torch.Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    for path, child in module.named_modules(remove_duplicate=False):
        for name, value in vars(child).items():
            if isinstance(value, torch.Tensor):
                own[f"{path}.{name}".lstrip(".")] = value
    names: dict[int, list[str]] = {}
    for name, tensor in own.items():
        names.setdefault(id(tensor), []).append(name)

    placeholders: list[Any] = []
    nodes = exported.graph.find_nodes(op="placeholder")
    for spec, node in zip(exported.graph_signature.input_specs, nodes, strict=True):
        value = node.meta.get("val")
        if spec.kind == InputKind.USER_INPUT:
            if isinstance(value, torch.Tensor):
                name = f"input:{node.name}" if node.name in own else node.name
                program.tensors[name] = TensorInfo.of(value, v1.Tensor.INPUT, name)
                value = Ref(name)
            program.inputs.append(value)
            placeholders.append(value)
            continue
        target = spec.target or node.name
        weight: Any = own[target] if target in own else exported.constants.get(target)
        if not isinstance(weight, torch.Tensor):
            raise UnsupportedModelError(f"the model's {target!r} is no tensor")
        tied_names = names.get(id(weight), [target])
        name = tied_names[0]
        trained = isinstance(weight, nn.Parameter) and weight.requires_grad
        kind = v1.Tensor.PARAMETER if trained else v1.Tensor.CONSTANT
        program.tensors[name] = TensorInfo.of(weight, kind, name)
        program.tensors[name].requires_grad = trained
        program.weights[name] = weight
        program.tied_names[name] = tied_names
        placeholders.append(Ref(name))
    return placeholders


def has_values(tensor: torch.Tensor) -> bool:
    return not tensor.is_meta and not isinstance(tensor, FakeTensor)


class _Inliner:
    """Flattens no-grad and autocast regions, folds `getitem`, and drops checks of metadata."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._names: set[str] = set()
        self._storages: dict[StorageWeakRef, str] = {}

    def inline(self, graph: fx.GraphModule, arguments: Sequence[Any], **modes: Any) -> list[Any]:
        values = dict(zip(graph.graph.find_nodes(op="placeholder"), arguments, strict=True))
        lookup: Callable[[fx.Node], Any] = values.__getitem__
        for node in graph.graph.nodes:
            if node.op == "get_attr":
                values[node] = getattr(graph, node.target)
            elif node.op == "call_function":
                args, kwargs = map_arg((node.args, node.kwargs), lookup)
                values[node] = self._call(node, args, kwargs, modes)
        return list(pytree.tree_leaves(map_arg(graph.graph.output_node().args[0], lookup)))

    def _call(
        self, node: fx.Node, args: Sequence[Any], kwargs: Mapping[str, Any], modes: dict[str, Any]
    ) -> Any:
        target = node.target
        if target is operator.getitem:
            return args[0][args[1]]
        if target is torch.ops.higher_order.wrap_with_set_grad_enabled:
            return self.inline(args[1], args[2:], **{**modes, "grad_enabled": args[0]})
        if target is torch.ops.higher_order.wrap_with_autocast:
            return self.inline(args[4], args[5:], **{**modes, "autocast": (args[1], args[2])})
        if target is torch.ops.aten._assert_tensor_metadata.default:
            return None

        module = next(reversed(node.meta.get("nn_module_stack", {}).values()), [""])[0]
        value = node.meta.get("val")
        results = value if isinstance(value, list | tuple) else [value]
        if not isinstance(target, OpOverload) or not all(map(_is_static, results)):
            raise UnsupportedModelError(
                f"{target} in {f'the module {module!r}' if module else 'the top module'} makes "
                "shapes or control flow depend on a tensor's values"
            )
        name = node.name
        while name in self._names:
            name += "_"
        self._names.add(name)

        refs: list[Ref | None] = []
        for index, result in enumerate(results):
            ref = Ref(f"{name}:{index}")
            refs.append(None if result is None else ref)
            if result is not None:
                storage = self._storages.setdefault(storage_of(result), ref.name)
                info = TensorInfo.of(result, v1.Tensor.ACTIVATION, storage)
                self._program.tensors[ref.name] = info
        parameters = (parameter.name for parameter in target._schema.arguments)
        arguments = {**dict(zip(parameters, args, strict=False)), **kwargs}
        outputs = [ref.name for ref in refs if ref]
        self._program.operations.append(
            Operation(name, target, arguments, outputs, module, **modes)
        )
        return refs if isinstance(value, list | tuple) else refs[0]


def _is_static(result: Any) -> bool:
    return result is None or (
        isinstance(result, torch.Tensor) and all(isinstance(size, int) for size in result.shape)
    )
