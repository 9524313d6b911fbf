"""Running the edge locator without PyTorch."""

import functools
import queue
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from fineline.models.edges_layout import HALO, ROW
from fineline.models.runtime import CompiledNetwork, bind, compile_network, read_graph

GRAPH = Path(__file__).with_name("graphs") / "edges.npz"
WEIGHTS = Path(__file__).with_name("weights") / "edges.safetensors"

TILE = 384
"""The rows in one call. OpenVINO prepares each new length afresh, which costs far more than the padding does."""


def locate_edges(strips: Sequence[np.ndarray], weights: Path = WEIGHTS) -> list[np.ndarray]:
    """For each strip's rows (N, ROW) float32, with N even: the edge's offset and its expected error, as (2, N).

    The work is done in the calling thread, and any number of threads may call at once.
    """
    lengths = [len(rows) for rows in strips]
    total, step = sum(lengths), TILE - 2 * HALO
    tiles = max(-(-(total - 2 * HALO) // step), 1)
    rows = np.concatenate([*strips, np.zeros((tiles * step + 2 * HALO - total, ROW), np.float32)])
    answers = np.zeros((2, len(rows)))
    idle = _idle_networks(weights)
    try:
        network = idle.get_nowait()
    except queue.Empty:
        network = _compile(weights)
    for first in range(0, tiles * step, step):
        for answer, tile in zip(answers, network(rows=rows[None, first : first + TILE]), strict=True):
            answer[first + HALO : first + HALO + step] = tile[0, HALO:-HALO]
    idle.put(network)
    stops = np.cumsum(lengths).tolist()
    return [answers[:, stop - length : stop] for length, stop in zip(lengths, stops, strict=True)]


@functools.cache
def _idle_networks(weights: Path) -> queue.SimpleQueue[CompiledNetwork]:
    return queue.SimpleQueue()


def _compile(weights: Path) -> CompiledNetwork:
    return compile_network(
        "the edge locator",
        lambda: bind(read_graph(GRAPH), load_file(weights)),
        [GRAPH, weights],
        INFERENCE_PRECISION_HINT="f32",  # bfloat16 cannot tell tenths of a pixel apart
        INFERENCE_NUM_THREADS=1,
    )
