"""Running a graph while it is being converted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnxruntime as ort

from glancekey.basics.arrays import Floats
from glancekey.runtime import devices
from glancekey.runtime.graph import Graph


def session_options() -> ort.SessionOptions:
    """Only the rewrites that hold on any runtime, and quantisation simulated in floats."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = devices.profile(devices.BASE).thread_count
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return options


def tensors(graph: Graph, names: Sequence[str], batch: Floats) -> Iterator[dict[str, Floats]]:
    """The named tensors, for each image of a batch in turn."""
    inner = [name for name in names if name != graph.input]
    model = replace(graph, outputs=inner).model()
    for output in model.graph.output:
        output.ClearField("type")  # not every tensor is a float
    session = ort.InferenceSession(
        model.SerializeToString(), session_options(), providers=["CPUExecutionProvider"]
    )
    for image in batch:
        feed = {graph.input: image[None]}
        yield feed | dict(zip(inner, session.run(inner, feed), strict=True))


def activations(graph: Graph) -> list[str]:
    return [graph.input, *(name for node in graph.nodes for name in node.outputs if name)]
