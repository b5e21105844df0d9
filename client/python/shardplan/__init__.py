"""The client of a shardplan server. `shardplan.torch` runs its plans in PyTorch."""

from shardplan import v1
from shardplan.client import Client, Tls
from shardplan.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    LimitExceededError,
    NoPlanError,
    PlannerError,
    UnavailableError,
)
from shardplan.kubernetes import inventory_from_kubernetes
from shardplan.server import local_server

__all__ = [
    "Client",
    "DeadlineExceededError",
    "InvalidArgumentError",
    "LimitExceededError",
    "NoPlanError",
    "PlannerError",
    "Tls",
    "UnavailableError",
    "inventory_from_kubernetes",
    "local_server",
    "v1",
]
