"""Exporting a model to ONNX."""

import io
import logging
import warnings
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tuner.config.plugins import Plugins
from tuner.inference.model import read_model, trained_generator
from tuner.model.generator import Generator
from tuner.system.errors import InputError, RunError
from tuner.system.extras import require_extra

_AXES = {0: "batch", 2: "height", 3: "width"}
_NAMES: dict[str, Any] = {"input_names": ["image"], "output_names": ["corrected"]}


class _Clamped(nn.Module):
    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, image: Tensor) -> Tensor:
        corrected: Tensor = self.generator(image)
        return corrected.clamp(0, 1)


def _exported(network: nn.Module) -> bytes:
    program = torch.onnx.export(
        network, (torch.rand(2, 3, 300, 420),), dynamic_shapes=[_AXES], dynamo=True, verbose=False, **_NAMES
    )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:  # The exporter notes this machine's source paths on every node.
        del node.metadata_props[:]
    return bytes(graph.SerializeToString())


def _traced(network: nn.Module) -> bytes:
    """The older exporter follows one run, and so takes `.item()` and masks, which the newer one may refuse."""
    file: Any = io.BytesIO()
    axes = {"image": _AXES, "corrected": _AXES}
    torch.onnx.export(network, (torch.rand(2, 3, 300, 420),), file, dynamic_axes=axes, dynamo=False, **_NAMES)
    return bytes(file.getvalue())


def _graph(network: nn.Module, plugins: Plugins) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        with suppress(torch.onnx.OnnxExporterError):
            return _exported(network)
        try:
            return _traced(network)
        except (RuntimeError, RunError) as error:
            raise InputError(f"ONNX cannot express this network. {plugins.explain(error)}") from None


def to_onnx(folder: Path, plugins: Plugins) -> bytes:
    """A float32 graph from `image` to `corrected`, both N × 3 × H × W and 0 to 1. It is checked against torch."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    import onnxruntime

    network = _Clamped(trained_generator(*read_model(folder, plugins), plugins)).eval()
    content = _graph(network, plugins)
    sample = torch.rand(1, 3, 131, 197, generator=torch.Generator().manual_seed(0)) ** 3
    # It is darker than the frame that was exported with, so a value that tracing has frozen shows.
    theirs = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(
        None, {"image": sample.numpy()}
    )
    if not (gap := 255 * np.abs(theirs[0] - network(sample).numpy()).max()) <= 1:
        raise RunError(f"The exported graph differs from the model by {gap:.1f} levels, so it was not written.")
    return content
