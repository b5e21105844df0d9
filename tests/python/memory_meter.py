"""Measures the memory of the tensors that are alive."""

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class MemoryMeter(TorchDispatchMode):
    """`peak` is the most bytes, after any kernel, of the storages made while it is on."""

    def __init__(self):
        super().__init__()
        self.peak = 0
        self._sizes = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self._sizes = {ref: size for ref, size in self._sizes.items() if not ref.expired()}
        for storage in _storages((args, kwargs)):
            self._sizes.setdefault(StorageWeakRef(storage), 0)
        result = func(*args, **kwargs or {})
        for storage in _storages(result):
            self._sizes.setdefault(StorageWeakRef(storage), storage.nbytes())
        self.peak = max(self.peak, sum(self._sizes.values()))
        return result


def _storages(tree):
    return [leaf.untyped_storage() for leaf in tree_leaves(tree) if type(leaf) in _PLAIN]


_PLAIN = (torch.Tensor, torch.nn.Parameter)
