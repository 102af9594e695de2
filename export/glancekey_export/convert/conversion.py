"""One reference model as files for one device, with more or fewer of its layers kept in float."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.runtime import rewrites
from glancekey.runtime.devices import Device
from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert import onnx_writer, quantise, ranges, running, simplify
from glancekey_export.convert.quantise import Quantisation

_SENSITIVITY_IMAGES = 6


class Conversion:
    """`samples` is a batch of typical inputs, from which activations' ranges are learnt."""

    def __init__(self, reference: Path, device: Device, samples: Floats) -> None:
        self._device, self._samples = device, samples
        self._graph = simplify.simplified(reference, samples.shape[1:])
        self._integer = device.precision.startswith("int8")
        self._wide = device.precision == "int8-a16"
        self._tflite = device.runtime == "litert"
        self.suffix = ".tflite" if self._tflite else ".onnx"
        if self._integer:
            ranges.equalise(self._graph, samples)
        on_onnx_cpu = (device.runtime, device.accelerator) == ("onnxruntime", "CPU")
        # The second case is no matter of speed: LiteRT's 16-bit PRELU gives wrong answers.
        if (on_onnx_cpu and device.precision in ("fp32", "int8")) or (self._tflite and self._wide):
            rewrites.split_prelus(self._graph, fewest_steps=self._integer)
        self.layers = quantise.layers(self._graph)

    @cached_property
    def _spreads(self) -> dict[str, ranges.Spread]:
        return ranges.observe(self._graph, self._samples if self._integer else self._samples[:1])

    def file(self, kept: Collection[int] = ()) -> bytes:
        """The model, with the layers of these numbers left in fp32."""
        if self._device.precision == "fp32":
            kept = range(len(self.layers))
        if not self._tflite:
            return self._onnx(kept).serialise()
        from glancekey_export.convert import tflite_writer

        nodes = self._lowered(kept)
        if not self._integer:
            return tflite_writer.write(self._graph, halved=nodes)
        if not self._device.vela:  # XNNPACK has no integer PRELU, and the kernel behind it is slow
            nodes = [node for node in nodes if node.op != "PRelu"]
        dtype = np.int16 if self._wide else np.int8
        plan = Quantisation(self._graph, self._spreads, nodes, dtype, self._device.weight_bits)
        return tflite_writer.write(self._graph, plan)

    def most_harmful(self) -> list[int]:
        """The layers' numbers, by how far each alone moves the embedding when it is lowered."""
        every = set(range(len(self.layers)))
        exact = self._embed(self._graph)
        errors = [
            np.linalg.norm(self._embed(self._onnx(every - {n})) - exact) for n in sorted(every)
        ]
        return [int(number) for number in np.argsort(-np.nan_to_num(errors, nan=np.inf))]

    def _embed(self, graph: Graph) -> Floats:
        found = running.tensors(graph, graph.outputs, self._samples[:_SENSITIVITY_IMAGES])
        return np.stack([values[graph.outputs[0]] for values in found])

    def _lowered(self, kept: Collection[int]) -> list[Node]:
        return [node for n, layer in enumerate(self.layers) if n not in kept for node in layer]

    def _onnx(self, kept: Collection[int]) -> Graph:
        if not (nodes := self._lowered(kept)):
            return self._graph
        if not self._integer:
            return onnx_writer.halved(self._graph, nodes, self._spreads)
        # Only 8-bit activations meet the x86 instruction that 8-bit weights can overflow.
        dtype, bits = (np.uint16, 8) if self._wide else (np.uint8, self._device.weight_bits)
        openvino = self._device.runtime == "openvino"
        if openvino and self._wide:  # it mistakes any Transpose before int8 weights for NHWC's
            turned = {node.output for node in self._graph.nodes if node.op == "Transpose"}
            nodes = [node for node in nodes if turned.isdisjoint(node.inputs)]
        plan = Quantisation(self._graph, self._spreads, nodes, dtype, bits)
        return onnx_writer.quantised(plan, convolutions_only=openvino)
