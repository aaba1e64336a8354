"""Exporting a model to ONNX."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tuner.inference.model import trained_generator
from tuner.model.folder import read_card, read_verified_recipe, read_weights
from tuner.model.generator import Generator
from tuner.system.errors import RunError
from tuner.system.extras import require_extra


class _Clamped(nn.Module):
    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, image: Tensor) -> Tensor:
        corrected: Tensor = self.generator(image)
        return corrected.clamp(0, 1)


def to_onnx(folder: Path) -> bytes:
    """A float32 graph from `image` to `corrected`, both N × 3 × H × W and 0 to 1. It is checked against torch."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    import onnxruntime

    card = read_card(folder)
    network = _Clamped(trained_generator(read_verified_recipe(folder, card), read_weights(folder, card))).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.rand(2, 3, 300, 420),),
            input_names=["image"],
            output_names=["corrected"],
            dynamic_shapes=[{0: "batch", 2: "height", 3: "width"}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:  # The exporter notes this machine's source paths on every node.
        del node.metadata_props[:]
    content: bytes = graph.SerializeToString()

    sample = torch.rand(1, 3, 131, 197, generator=torch.Generator().manual_seed(0))
    theirs = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(
        None, {"image": sample.numpy()}
    )
    if not (gap := 255 * np.abs(theirs[0] - network(sample).numpy()).max()) <= 1:
        raise RunError(f"The exported graph differs from the model by {gap:.1f} levels, so it was not written.")
    return content
