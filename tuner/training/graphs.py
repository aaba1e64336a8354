"""Replaying a whole training step as one CUDA graph. The layers are narrow, so launching them is most of the cost."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor


class Graphs:
    """One graph for each kind of step, kept for the life of the worker."""

    def __init__(self) -> None:
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._memory = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __len__(self) -> int:
        return len(self._captured)

    def run(
        self, kind: Hashable, batch: Tensor, rehearse: Callable[[Tensor], None], step: Callable[[Tensor], None]
    ) -> None:
        """Do `step(batch)`. `rehearse` runs the same kernels without changing anything, before a capture."""
        key = (kind, batch.shape)
        if key not in self._captured:
            graph, held = torch.cuda.CUDAGraph(), batch.clone()
            self._stream.wait_stream(torch.cuda.current_stream())
            # Timing cuDNN's algorithms pays for shapes that are replayed, but not for frames of every size.
            with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
                with torch.cuda.stream(self._stream):
                    rehearse(held)
                with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                    step(held)
            self._captured[key] = graph, held
        graph, held = self._captured[key]
        held.copy_(batch)
        graph.replay()
