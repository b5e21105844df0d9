"""Finds the operations that writes in place tie together.

The graph has no edge from a write to a later read of another view of the same storage, nor from a
read to a later write. Such operations must run on one device, in the program's order.
"""

from collections import defaultdict

from shardplan import v1
from shardplan.torch.model.program import Program


def colocation_labels(program: Program) -> dict[str, str]:
    """A label for each operation that must share a part with others of that label."""
    operations = program.operations
    writers = {name: index for index, op in enumerate(operations) for name in op.outputs}
    readers: dict[str, list[int]] = defaultdict(list)
    for index, operation in enumerate(operations):
        for name in operation.inputs:
            readers[name].append(index)
    aliases: dict[str, list[str]] = defaultdict(list)
    for name, info in program.tensors.items():
        aliases[info.storage].append(name)

    def not_upstream(candidates: set[int], of: int) -> set[int]:
        earliest = min(candidates)
        seen, stack = {of}, [of]
        while stack:
            for name in operations[stack.pop()].inputs:
                if (writer := writers.get(name, -1)) >= earliest and writer not in seen:
                    seen.add(writer)
                    stack.append(writer)
        return candidates - seen

    groups: dict[int, set[int]] = {}
    for index, operation in enumerate(operations):
        for written in operation.mutated:
            storage = program.tensors[written].storage
            stale = [name for name in aliases[storage] if writers.get(name, -1) < index]
            users = {reader for name in stale for reader in readers[name]}
            if program.tensors[storage].kind == v1.Tensor.ACTIVATION:
                # A read that the write depends on comes first in any plan.
                users = not_upstream(users, index)
                if not users and set(stale).isdisjoint(program.outputs):
                    continue
            group = {index, *users, *(writers[name] for name in stale if name in writers)}
            group = group.union(*(groups.get(member, ()) for member in group))
            groups.update(dict.fromkeys(group, group))
    return {
        operations[index].name: operations[min(group)].name
        for index, group in groups.items()
        if len(group) > 1
    }
