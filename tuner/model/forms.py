"""Which form of an operator applies to a tensor."""

from torch import Tensor


def is_fixed(x: Tensor) -> bool:
    """False while exporting for any size. In torch 2.11, `is_exporting` is also True under `torch.compile`."""
    return isinstance(x.shape[-1], int)


def on_cpu(x: Tensor) -> bool:
    """Whether the forms that suit a CPU apply. An exported graph keeps the usual operators."""
    return x.is_cpu and is_fixed(x)
