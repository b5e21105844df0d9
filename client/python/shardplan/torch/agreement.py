"""Makes ranks fail together, before any waits for a message that will never come."""

import contextlib
import hashlib
from collections.abc import Iterator

import torch
import torch.distributed as dist
from google.protobuf.message import Message


class RanksDisagreeError(RuntimeError):
    """Another rank failed to prepare, or is about to run something else."""


def default_device() -> torch.device:
    """Where the default process group sends from: this rank's GPU under NCCL, else the CPU."""
    if "nccl" in dist.get_backend_config() and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def digest(message: Message) -> str:
    return hashlib.sha256(message.SerializeToString(deterministic=True)).hexdigest()[:16]


@contextlib.contextmanager
def agreement(device: torch.device) -> Iterator[dict[str, object]]:
    """A block that every rank enters, in which each notes facts and sends nothing.

    Unless all get through it with equal facts, all raise: a rank that failed raises its own error.
    """
    facts: dict[str, object] = {}
    try:
        yield facts
    except Exception as error:
        _compare({}, f"{type(error).__name__}: {error}", device)
        raise
    if problem := _compare(facts, "", device):
        raise RanksDisagreeError(problem)


def _compare(facts: dict[str, object], failure: str, device: torch.device) -> str:
    code = int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:7])
    extremes = torch.tensor([code, -code, bool(failure)], device=device)
    dist.all_reduce(extremes, dist.ReduceOp.MAX)
    highest, negated_lowest, any_failed = extremes.tolist()
    if highest == -negated_lowest and not any_failed:
        return ""

    reports = [(facts, failure)] * dist.get_world_size()
    dist.all_gather_object(reports, (facts, failure))
    for rank, (_, their_failure) in enumerate(reports):
        if their_failure:
            return f"rank {rank} failed with {their_failure}"
    first = reports[0][0]
    for rank, (theirs, _) in enumerate(reports):
        for name, value in first.items():
            if theirs.get(name) != value:
                return f"the {name} is {value} on rank 0, but {theirs.get(name)} on rank {rank}"
    return "the ranks are not in the same call"
