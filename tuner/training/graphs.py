"""Replaying a whole training step as one CUDA graph. The layers are narrow, so launching them is most of the cost."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

Work = Callable[[Tensor], None]


class Graphs:
    """One graph for each kind of step, kept for the life of the worker."""

    def __init__(self, on_failure: Callable[[str, Exception], None]) -> None:
        self._on_failure = on_failure
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor] | None] = {}
        self._memory = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __len__(self) -> int:
        return sum(captured is not None for captured in self._captured.values())

    def run(self, kind: Hashable, batch: Tensor, rehearse: Work, step: Work) -> None:
        """Do `step(batch)`. `rehearse` runs the same kernels without changing anything, before a capture."""
        key = (kind, batch.shape)
        if key not in self._captured:
            self._captured[key] = self._capture(batch.clone(), rehearse, step)
        if (captured := self._captured[key]) is None:
            step(batch)
            return
        graph, held = captured
        held.copy_(batch)
        graph.replay()

    def _capture(self, held: Tensor, rehearse: Work, step: Work) -> tuple[torch.cuda.CUDAGraph, Tensor] | None:
        """None if the step cannot be captured. Capturing runs no kernel, so a failure changes no weight."""
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Timing cuDNN's algorithms pays for shapes that are replayed, but not for frames of every size.
        timed = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True)
        try:
            # A capture that fails does not go back to the stream that it came from, so this block does.
            with timed, torch.cuda.stream(self._stream):
                rehearse(held)
                return (graph, held) if self._record(graph, held, step) else None
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    def _record(self, graph: torch.cuda.CUDAGraph, held: Tensor, step: Work) -> bool:
        try:
            with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                step(held)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self._memory = torch.cuda.graph_pool_handle()  # The old pool may still count as being recorded to.
            self._on_failure("a CUDA graph", error)
            return False
        return True
