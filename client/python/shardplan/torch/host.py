"""This machine, as an entry of an inventory."""

import itertools
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import torch

from shardplan import v1


def local_host(*, network: v1.Link | None = None, root: str | os.PathLike[str] = "/") -> v1.Host:
    """Describes what this process may use: its visible GPUs, cores, memory and /dev/shm.

    The limits of its cgroup, of version 1 or 2, and of every cgroup above it count. `root` is where
    /proc, /sys and /dev are mounted.
    """
    root = Path(root)
    cores = float(len(os.sched_getaffinity(0)))
    for group in _cgroups(root, "cpu"):
        quota, period = (
            _words(group / "cpu.max")
            or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
            or ["max", ""]
        )
        if quota.isdigit():
            cores = min(cores, int(quota) / int(period))

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _cgroups(root, "memory"):
        limits = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        memory = min([memory, *(int(limit) for limit in limits if limit.isdigit())])

    kinds = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
    shared = root / "dev/shm"
    return v1.Host(
        name=socket.gethostname(),
        devices=[
            v1.Device(kind=kind, count=len(list(run))) for kind, run in itertools.groupby(kinds)
        ],
        network=network,
        cpu_cores=cores,
        memory_bytes=memory,
        shared_memory_bytes=shutil.disk_usage(shared).total if shared.is_dir() else 0,
    )


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors. In a container, only the topmost may exist."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            relative = PurePosixPath(path.lstrip("/"))
            yield from (mount / group for group in (relative, *relative.parents))


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.is_file() else []
