"""PyTorch's element types, as the API names them and as they travel."""

import torch

_SHORT_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "u8",
}
_DTYPES = {
    **{name: dtype for name, dtype in vars(torch).items() if isinstance(dtype, torch.dtype)},
    **{name: dtype for dtype, name in _SHORT_NAMES.items()},
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
}


def dtype_name(dtype: torch.dtype) -> str:
    return _SHORT_NAMES.get(dtype, str(dtype).removeprefix("torch."))


def parse_dtype(name: str) -> torch.dtype:
    dtype = _DTYPES.get(name.strip().lower().removeprefix("torch."))
    if dtype is None:
        raise ValueError(f"the dtype {name!r} does not name one of PyTorch's, as 'bf16' does")
    return dtype


def as_bytes(contiguous: torch.Tensor) -> torch.Tensor:
    """A view that every backend can send, whatever the tensor's dtype."""
    return contiguous.as_strided([contiguous.numel()], [1]).view(torch.uint8)
