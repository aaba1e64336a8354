"""Passing frames through a chain of FFmpeg's filters."""

from collections.abc import Sequence
from typing import Any

import av
from av.filter import Graph


class Filters:
    """Runs filters such as `transpose=clock`. It starts afresh when they change, or the frames' shape does."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._built_for: object = None

    def apply(self, frame: av.VideoFrame | av.AudioFrame, chain: Sequence[str]) -> list[Any]:
        """The frames that come out, which may be none."""
        held = []
        if self._graph is None or (_shape(frame), chain) != self._built_for:
            held = self.flush()
            self._graph, self._built_for = _graph(frame, chain), (_shape(frame), chain)
        self._graph.push(frame)
        return held + _pulled(self._graph)

    def flush(self) -> list[Any]:
        """The frames that the filters still hold."""
        graph, self._graph = self._graph, None
        if graph is None:
            return []
        graph.push(None)
        return _pulled(graph)


def _shape(frame: av.VideoFrame | av.AudioFrame) -> tuple[object, ...]:
    if isinstance(frame, av.VideoFrame):
        return frame.width, frame.height, frame.format.name
    return frame.sample_rate, frame.layout.name, frame.format.name


def _graph(frame: av.VideoFrame | av.AudioFrame, chain: Sequence[str]) -> Graph:
    graph = Graph()
    if isinstance(frame, av.VideoFrame):
        source, sink = graph.add_buffer(frame), graph.add("buffersink")
    else:
        source, sink = graph.add_abuffer(frame), graph.add("abuffersink")
    filters = [graph.add(*text.split("=", 1)) for text in chain]
    graph.link_nodes(source, *filters, sink).configure()
    return graph


def _pulled(graph: Graph) -> list[Any]:
    frames = []
    while True:
        try:
            frames.append(graph.pull())
        except (av.BlockingIOError, av.EOFError):
            return frames
