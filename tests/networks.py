"""Small ONNX networks with random weights, for the converter's tests."""

import numpy as np

from glancekey.runtime import devices
from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert.conversion import Conversion

BATCH = np.random.default_rng(0).uniform(-1, 1, (8, 3, 16, 16)).astype(np.float32)


class Builder:
    """Each method adds a node after the last one, or after `source`, and returns its output."""

    def __init__(self, channels=3, height=16, width=16, seed=0):
        self.rng = np.random.default_rng(seed)
        self.graph = Graph("image", ["batch", channels, height, width], [], {}, [], {"": 18})
        self.last = "image"

    def weight(self, values):
        return self.graph.add_weight(f"w{len(self.graph.weights)}", np.asarray(values))

    def node(self, op, *others, source=None, **attributes):
        names = [other if isinstance(other, str) else self.weight(other) for other in others]
        inputs, self.last = [source or self.last, *names], f"t{len(self.graph.nodes)}"
        self.graph.nodes.append(Node(op, inputs, [self.last], attributes))
        return self.last

    def _random(self, *shape):
        return self.rng.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))

    def conv(self, before, after, kernel=3, group=1, **attributes):
        weights = self._random(after, before // group, kernel, kernel)
        return self.node(
            "Conv", weights, self.rng.normal(size=after) / 4, group=group, **attributes
        )

    def norm(self, channels):
        gamma, variance = self.rng.uniform(0.5, 1.5, (2, channels))
        beta, mean = self.rng.normal(size=(2, channels)) / 4
        return self.node("BatchNormalization", gamma, beta, mean, variance)

    def prelu(self, channels, most=0.9):
        return self.node("PRelu", self.rng.uniform(-0.5, most, (channels, 1, 1)))

    def dense(self, before, after):
        return self.node("Gemm", self._random(after, before), np.zeros(after), transB=1)

    def save(self, path):
        self.graph.outputs = [self.last]
        path.write_bytes(self.graph.serialise())
        return path


def arcface(side=16, features=512):
    """The layers of an ArcFace IResNet: norms before convolutions, PReLU and a dense head."""
    net = Builder(3, side, side)
    stride = side // 16
    net.conv(3, 16, max(3, stride), pads=[1] * 4 if stride < 3 else [0] * 4, strides=[stride] * 2)
    net.norm(16)
    trunk = net.prelu(16, most=1.2)
    net.norm(16)
    net.conv(16, 16, pads=[1] * 4)
    net.prelu(16)
    branch = net.conv(16, 24, pads=[1] * 4, strides=[2, 2])
    net.conv(16, 24, 1, strides=[2, 2], source=trunk)
    net.node("Add", branch)
    net.norm(24)
    net.node("Flatten")
    net.node("Dropout")
    net.dense(24 * 8 * 8, features)
    net.norm(features)
    return net


def mobile():
    """Depthwise layers, squeeze-and-excite, global pooling and a normalised output."""
    net = Builder(3, 17, 20)
    net.conv(3, 16, pads=[1] * 4, strides=[2, 2])
    net.node("HardSwish")
    net.conv(16, 16, group=16, pads=[2] * 4, dilations=[2, 2])
    trunk = net.node("Clip", 0.0, 6.0)
    net.node("GlobalAveragePool")
    net.conv(16, 16, 1)
    net.node("Mul", net.node("HardSigmoid"), source=trunk)
    net.conv(16, 32, 1)
    net.node("Relu")
    net.node("ReduceMean", [2, 3], keepdims=0)
    net.node("MatMul", net.rng.normal(size=(32, 24)))
    embedding = net.node("Add", net.rng.normal(size=24))
    net.node("ReduceL2", [1])
    net.node("Div", net.node("Clip", 1e-12), source=embedding)
    return net


def pooled():
    """Both poolings with uneven padding, a concatenation, groups and reshapes in four axes."""
    net = Builder(1, 16, 24)
    net.node("Sub", 0.25)
    net.conv(1, 8, auto_pad="SAME_UPPER")
    net.node("LeakyRelu", alpha=0.2)
    trunk = net.node("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    net.conv(8, 8, group=2, pads=[1] * 4)
    left = net.node("Tanh")
    net.conv(8, 16, group=8, pads=[0, 2, 2, 0], source=trunk)
    net.node("Concat", net.node("Sigmoid"), trunk, source=left, axis=1)
    net.node("AveragePool", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    net.node("Clip", -0.5, 1.5)
    net.node("Reshape", [-1, 16, 8, 24])
    net.node("MatMul", net.rng.normal(size=(24, 12)) / 4)
    net.node("Transpose", perm=[0, 1, 3, 2])
    net.conv(16, 4, 1, strides=[2, 4])
    return net


def model_file(name, folder):
    """The ArcFace-style network, converted for a device."""
    source = arcface().save(folder / "source.onnx")
    conversion = Conversion(source, devices.profile(name), BATCH)
    path = folder / f"model{conversion.suffix}"
    path.write_bytes(conversion.file())
    return path
