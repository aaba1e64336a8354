"""Exporting a model to ONNX."""

import io
import logging
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tuner.config.plugins import Plugins
from tuner.inference.model import read_model, trained_generator
from tuner.model.generator import Generator
from tuner.system.errors import RunError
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


def _require_same_output(content: bytes, network: nn.Module) -> None:
    import onnxruntime

    # It is darker than the frame that was exported with, so a value that tracing has frozen shows.
    sample = torch.rand(1, 3, 131, 197, generator=torch.Generator().manual_seed(0)) ** 3
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (theirs,) = session.run(None, {"image": sample.numpy()})
    if not (gap := 255 * np.abs(theirs - network(sample).numpy()).max()) <= 1:
        raise RunError(f"The exported graph differs from the model by {gap:.1f} levels.")


def to_onnx(folder: Path, plugins: Plugins) -> bytes:
    """A float32 graph from `image` to `corrected`, both N × 3 × H × W and 0 to 1. It is checked against torch."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    recipe, weights = read_model(folder, plugins)
    network = _Clamped(trained_generator(recipe, weights, plugins)).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for export in [_exported] if recipe.model.is_builtin else [_traced, _exported]:
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                redirect_stdout(io.StringIO()),
                redirect_stderr(io.StringIO()),
            ):
                _require_same_output(content := export(network), network)
            return content
        except Exception as error:  # The exporters and the runtime each have many kinds of their own.
            reason = plugins.explain(error)
    raise RunError(f"ONNX cannot express this network, so nothing was written. {reason}")
