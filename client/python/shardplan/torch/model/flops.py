"""Counts the arithmetic of the kernels that an operator runs, and notes those that it cannot."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

# ATen kernels that the planner rightly prices by the bytes that they read and write, beside those
# that PyTorch tags as such.
_MEMORY_BOUND = frozenset(
    """
    _adaptive_avg_pool2d _adaptive_avg_pool3d _embedding_bag _fused_rms_norm _log_softmax
    _native_batch_norm_legit _native_batch_norm_legit_no_training _safe_softmax _softmax _to_copy
    _unsafe_index _unsafe_view _weight_norm_interface adaptive_max_pool2d adaptive_max_pool3d all
    amax amin any arange argmax argmin avg_pool2d avg_pool3d bernoulli binary_cross_entropy
    binary_cross_entropy_with_logits bucketize cat clone col2im constant_pad_nd copy cumprod cumsum
    elu embedding empty empty_like empty_strided eye fill flip floor_divide full full_like gather
    gelu glu hardsigmoid hardswish hardtanh histc huber_loss im2col index index_add index_copy
    index_fill index_put index_select leaky_relu lift_fresh_copy linalg_vector_norm linspace
    log_sigmoid_forward logsumexp masked_fill masked_scatter max max_pool2d_with_indices
    max_pool3d_with_indices mean min mish mse_loss native_batch_norm native_dropout
    native_group_norm native_layer_norm new_empty new_full new_ones new_zeros nll_loss2d_forward
    nll_loss_forward normal ones ones_like pixel_shuffle pixel_unshuffle prod rand rand_like randint
    randn randn_like reflection_pad1d reflection_pad2d repeat replication_pad1d replication_pad2d
    roll rsub scalar_tensor scatter scatter_add scatter_reduce searchsorted smooth_l1_loss softplus
    sort stack std sum topk tril triu uniform unsafe_split upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d var var_mean where zero zeros zeros_like
    _assert_async _prelu_kernel
    """.split()  # noqa: SIM905
)
_MEMORY_BOUND_TAGS = frozenset({torch.Tag.pointwise, torch.Tag.reduction, torch.Tag.inplace_view})


class FlopCounter(TorchDispatchMode):
    """Uses the formulas of torch.utils.flop_counter, to which users can add."""

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        self.unknown: set[str] = set()

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = str(func.overloadpacket)
        if formula := flop_registry.get(func.overloadpacket):
            self.flops += formula(*args, **kwargs, out_val=result)
        elif name in ("aten._grouped_mm", "transformers.grouped_mm_fallback"):
            self.flops += 2 * args[0].numel() * args[1].shape[-1]
        elif name in ("aten.mv", "aten.dot"):
            self.flops += 2 * args[0].numel()
        elif not (
            func.is_view
            or func.namespace == "prim"
            or not _MEMORY_BOUND_TAGS.isdisjoint(func.tags)
            or name.removeprefix("aten.").removesuffix("_") in _MEMORY_BOUND
        ):
            self.unknown.add(name)
        return result


def attention_flops(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> int:
    """Of the full square of scores, whichever kernel runs."""
    return 2 * math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])
