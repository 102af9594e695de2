"""Inputs that get past the checks which a mutation of bytes almost never passes."""

import copy
import json
import struct

import numpy as np

from glancekey.basics.files import sha256

_MOST_BYTES = 1 << 18
_ODD_VALUES = (
    *(None, True, 0, -1, 1, 2049, 10**400, 0.5, 1e-320, float("nan"), float("inf")),
    *("", "default", "hub:", "hub:../x", "../x", "a/b", "x" * 256, "\0", "\ud800", "é"),
    *([], [[]], ["default"], {}, {"default": {}}, {"": ""}),
)


def record(data):
    """`data` with the lockers that its head promises, and the right digest and checksum."""
    flags = 75 + data[6]
    counts = flags + 1 + 22 * (data[flags] & 1)
    if data[4] == 2:  # a latch, which is longer for a server
        counts += 65 + 32 * (data[counts] == 2)
    lockers, looks, has_code = struct.unpack_from("<IBB", data, counts)
    digest = counts + 6
    checksum = digest + 64 + 24 * has_code
    body = _repeated(data[checksum + 32 :], looks * (64 + 18 * lockers)).tobytes()
    head = data[:digest] + sha256(body) + data[digest + 32 : checksum]
    return head + sha256(head) + body


def scheme(data):
    """`data` with dimensions that fit its blocks, and the arrays that its header promises."""
    start = 6
    for _ in range(4):
        start += 1 + data[start]
    counts = list(struct.unpack_from("<9I", data, start))
    features, dimensions, width, alphabet, size, bases, _, lockers, _ = counts
    if bases:
        counts[1] = dimensions = size * width
    end = start + (48 if data[4] == 2 else 44)
    header = data[:start] + struct.pack("<9I", *counts) + data[start + 36 : end]
    rest = data[end:]
    floats = _repeated(rest, features * (1 + dimensions) + alphabet // 2 * width).view(np.int8) / 64
    subsets = _repeated(rest, 0 if bases else lockers * size).astype(int) % max(dimensions, 1)
    return header + floats.astype("<f4").tobytes() + subsets.astype("<u2").tobytes()


def _repeated(data, size):
    """It changes a little each time round, so a short input can fill large arrays."""
    if size > _MOST_BYTES or not data:
        raise IndexError
    rounds, places = np.divmod(np.arange(size), len(data))
    return (np.frombuffer(data, np.uint8)[places] + 37 * rounds).astype(np.uint8)


def variants(mend, data):
    try:
        return data, mend(data)
    except (IndexError, struct.error):
        return (data,)


def edited_json(text, edits):
    """Still JSON. Each three bytes remove a member, or put an odd value or another member there.

    A custom mutator would be the usual way, but a preloaded libFuzzer never calls it.
    """
    document = [json.loads(text)]
    for target, action, source in zip(edits[::3], edits[1::3], edits[2::3], strict=False):
        places = list(_places(document))
        parent, key = places[target % len(places)]
        if action % 4 == 0 and parent is not document:
            del parent[key]
        else:
            values = [node[name] for node, name in places] if action % 4 == 1 else _ODD_VALUES
            parent[key] = copy.deepcopy(values[source % len(values)])
    return json.dumps(document[0]).encode()


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])
