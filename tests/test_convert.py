"""Converted models compute what their sources do, on every runtime and at every precision."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import networks
from glancekey import ModelError
from glancekey.runtime import backends, devices, rewrites
from glancekey.runtime.graph import Graph
from glancekey_export.convert import ranges, simplify
from glancekey_export.convert.conversion import Conversion
from glancekey_export.convert.quantise import Grid

MOST_ERROR = {"fp32": 1e-5, "fp16": 5e-3, "int8-a16": 0.03, "int8": 0.08}
NETWORKS = [networks.arcface, networks.mobile, networks.pooled]


def images(net, count=32, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *net.graph.shape[1:])).astype("f")


def run(path, batch, device=devices.BASE):
    return backends.open_model(path, devices.profile(device)).run(batch)[0].reshape(len(batch), -1)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def converted_error(net, device, folder, kept=()):
    source = net.save(folder / "source.onnx")
    conversion = Conversion(source, device, images(net))
    path = folder / f"converted{conversion.suffix}"
    path.write_bytes(conversion.file(kept))
    batch = images(net, 5, seed=2)
    return error(run(path, batch, device), run(source, batch))


@pytest.mark.parametrize("build", NETWORKS)
@pytest.mark.parametrize("precision", devices.PRECISIONS)
@pytest.mark.parametrize("name", ["onnx-cpu", "openvino-cpu", "litert-cpu"])
def test_conversion_keeps_the_function(name, precision, build, tmp_path):
    device = replace(devices.profile(name), precision=precision)
    assert converted_error(build(), device, tmp_path) < MOST_ERROR[precision]


@pytest.mark.parametrize("build", NETWORKS)
@pytest.mark.parametrize("precision", ["int8", "int8-a16", "fp16"])
@pytest.mark.parametrize("name", ["onnx-cpu", "litert-cpu"])
def test_precisions_mix(name, precision, build, tmp_path):
    device = replace(devices.profile(name), precision=precision)
    assert converted_error(build(), device, tmp_path, kept=[1, 3]) < MOST_ERROR[precision]


@pytest.mark.parametrize("opset", [9, 11])
def test_the_opsets_of_published_arcface_models_convert(opset, tmp_path):
    net = networks.arcface()
    net.graph.opsets = {"": opset}
    assert converted_error(net, devices.profile("raspberry-pi-5"), tmp_path) < MOST_ERROR["int8"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    size=st.tuples(st.integers(7, 12), st.integers(7, 12)),
    kernel=st.integers(2, 4),
    strides=st.lists(st.integers(1, 3), min_size=2, max_size=2),
    pads=st.lists(st.integers(0, 1), min_size=4, max_size=4),
    pool=st.booleans(),
)
def test_any_padding_survives_litert(tmp_path_factory, size, kernel, strides, pads, pool):
    net = networks.Builder(3, *size)
    if pool:
        net.node("MaxPool", kernel_shape=[kernel] * 2, strides=strides, pads=pads, ceil_mode=1)
    else:
        net.conv(3, 4, kernel, strides=strides, pads=pads)
    device = replace(devices.profile("litert-cpu"), precision="fp32")
    assert converted_error(net, device, tmp_path_factory.mktemp("padding")) < 1e-5


@pytest.mark.parametrize("fewest_steps", [False, True])
def test_rewrites_are_exact(fewest_steps, tmp_path):
    net = networks.arcface()
    source = net.save(tmp_path / "source.onnx")
    graph = simplify.simplified(source, (3, 16, 16))
    ranges.equalise(graph, images(net))
    rewrites.split_prelus(graph, fewest_steps=fewest_steps)
    assert {node.op for node in graph.nodes} == {"Conv", "Relu", "Add", "Flatten", "Gemm"}
    (tmp_path / "rewritten.onnx").write_bytes(graph.serialise())
    assert error(run(tmp_path / "rewritten.onnx", images(net)), run(source, images(net))) < 1e-5


def test_a_norm_is_not_folded_into_a_layer_that_others_read(tmp_path):
    net = networks.Builder()
    shared = net.conv(3, 4)
    net.norm(4)
    net.node("Add", shared)
    graph = Graph.read(net.save(tmp_path / "source.onnx"))
    rewrites.fold_batch_norms(graph)
    assert [node.op for node in graph.nodes] == ["Conv", "BatchNormalization", "Add"]


def test_the_layer_that_hurts_is_found(tmp_path):
    net = networks.Builder()
    net.conv(3, 8)
    net.node("Relu")
    net.conv(8, 8)
    net.node("Add", 300.0)  # leaves the signal only a few of its 256 steps
    net.node("Sub", 300.0)
    net.conv(8, 8)
    device = replace(devices.profile("onnx-cpu"), precision="int8")
    assert Conversion(net.save(tmp_path / "net.onnx"), device, images(net)).most_harmful()[0] == 1
    assert converted_error(net, device, tmp_path, [1]) < converted_error(net, device, tmp_path) / 4


def test_an_operator_that_litert_lacks_is_named(tmp_path):
    net = networks.Builder()
    net.conv(3, 4)
    net.node("Softplus")
    with pytest.raises(ModelError, match="no Softplus"):
        converted_error(net, devices.profile("litert-cpu"), tmp_path)
    device = replace(devices.profile("onnx-cpu"), precision="int8")
    assert converted_error(net, device, tmp_path) < MOST_ERROR["int8"]


@given(
    low=st.floats(-1e4, 1e4),
    span=st.floats(0, 1e4),
    dtype=st.sampled_from([np.int8, np.uint8, np.int16, np.uint16]),
)
def test_a_grid_holds_zero_exactly_and_its_range_within_a_step(low, span, dtype):
    grid = Grid.over(low, low + span, dtype)
    values = np.array([0, low, low + span / 3, low + span])
    back = (grid.round(values).astype(float) - grid.zero) * grid.scale
    assert back[0] == 0
    assert np.abs(back - values).max() <= grid.scale * 1.01
