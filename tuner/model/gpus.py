"""Refusing, with the remedy, GPUs that the installed torch cannot use."""

import os
import re
import warnings

import torch

from tuner.system.errors import InputError

_INSTALL = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/"
_OLD_BUILD, _NEW_BUILD = "cu126", "cu130"
_FIRST_NEW_GPU = 10
"""The major compute capability of Blackwell, for which the old build has no kernels."""
_OR_CPUS = "To use the CPUs instead, set CUDA_VISIBLE_DEVICES to nothing."


def has_gpu() -> bool:
    """Whether torch has a GPU to compute on. One that it sees but cannot use is refused."""
    with warnings.catch_warnings(action="ignore"):  # torch's own words on these faults run to a page.
        if not torch.cuda.is_available():
            if torch.cuda.device_count():  # The count comes from the driver alone.
                cause = f"The NVIDIA driver cannot run this torch's CUDA {torch.version.cuda}, and is probably too old."
                raise InputError(f"{cause} {_remedy(_OLD_BUILD)} {_OR_CPUS}")
            return False
        for index in range(0 if torch.version.hip else torch.cuda.device_count()):
            major, minor = torch.cuda.get_device_capability(index)
            if not any(_runs_on(target, major, minor) for target in torch.cuda.get_arch_list()):
                cause = f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}."
                raise InputError(f"{cause} {_remedy(_NEW_BUILD if major >= _FIRST_NEW_GPU else _OLD_BUILD)} {_OR_CPUS}")
    return True


def require_reserved_gpu() -> None:
    """A process that holds a GPU must not quietly train on CPUs."""
    if has_gpu() or os.environ.get("TUNER_FAKE_GPUS"):
        return
    cause = f"A GPU is reserved, but torch {torch.__version__} cannot use it."
    if torch.version.cuda or torch.version.hip:
        raise InputError(f"{cause} Check that its driver can be reached from here, with nvidia-smi or rocm-smi.")
    raise InputError(f"{cause} {_remedy(_OLD_BUILD)} For Blackwell or later, put {_NEW_BUILD} for {_OLD_BUILD}.")


def _runs_on(target: str, major: int, minor: int) -> bool:
    """Kernels (`sm_86`) run on later GPUs of their own generation, and PTX (`compute_86`) on all later ones."""
    if not (match := re.match(r"(sm|compute)_(\d+)(\d)", target)):
        return False
    kind, built_for = match[1], (int(match[2]), int(match[3]))
    return built_for <= (major, minor) and (kind == "compute" or built_for[0] == major)


def _remedy(build: str) -> str:
    return f"Install another build with `{_INSTALL}{build}`."
