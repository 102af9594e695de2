"""Low level: the C lockers. Callers own the key schedule; apps use Enroller and Verifier."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count, takewhile
from typing import Any, NamedTuple, Self

import numpy as np

from glancekey._native import ffi, lib
from glancekey.basics.arrays import Choices, Floats, Indices
from glancekey.basics.threads import cores
from glancekey.cancel import Cancel
from glancekey.errors import BadInput, Cancelled, DeviceUnavailable

COST_PER_BIT: int = lib.GK_COST_PER_BIT
MAX_EXTRA: int = lib.GK_MAX_EXTRA
ALTERNATIVES: int = lib.GK_ALTERNATIVES


@cache
def available() -> tuple[str, ...]:
    """The kernels that this CPU runs, fastest first."""
    names = takewhile(lambda name: name != ffi.NULL, map(lib.gk_kernel_name, count()))
    return tuple(ffi.string(name).decode() for name in names)


def chosen(name: str | None = None) -> str:
    """The kernel in use: `name`, or else GLANCEKEY_KERNEL, or else the fastest."""
    name = name or os.environ.get("GLANCEKEY_KERNEL") or available()[0]
    if name not in available():
        raise DeviceUnavailable(f"this CPU has no kernel {name!r}; it has {', '.join(available())}")
    return name


def _kernel_number(name: str | None) -> int:
    return available().index(chosen(name))


def _buffer(data: Any, size: int, kind: str = "uint8_t") -> Any:
    """C trusts the sizes that the layout implies, so each buffer is measured on its way in."""
    view = ffi.from_buffer(f"{kind}[]", data)
    if len(view) != size:
        raise BadInput(f"expected {size} values of {kind}, not {len(view)}")
    return view


def _check(status: int) -> None:
    if status == lib.GK_CANCELLED:
        raise Cancelled("cancelled")
    if status == lib.GK_NO_MEMORY:
        raise MemoryError
    if status == lib.GK_INVALID:
        raise BadInput("the lockers' layout, symbols or reading are out of range")


@dataclass(frozen=True, eq=False)
class Layout:
    """`subsets` is lockers x size: the blocks that each locker takes its symbols from.

    A locker is made with one of its `choices`: choice c takes the blocks that come c after those.
    """

    subsets: Indices
    blocks: int
    alphabet: int
    choices: int = 1

    @cached_property
    def _c(self) -> tuple[Any, Any]:
        table = ffi.from_buffer("uint16_t[]", np.ascontiguousarray(self.subsets, np.uint16))
        fields = [table, *self.subsets.shape, self.blocks, self.alphabet, self.choices]
        return ffi.new("gk_layout *", fields), table  # the second keeps the table alive

    def chosen(self, chosen: Choices) -> "Layout":
        """With one choice made for each locker."""
        return Layout(self.subsets + chosen[:, None], self.blocks, self.alphabet)

    def _symbols(self, symbols: Indices) -> Any:
        return _buffer(np.ascontiguousarray(symbols, np.uint16), self.blocks, "uint16_t")


class Lockers(NamedTuple):
    """A secret locked to one set of symbols. `commitment` confirms an opened secret."""

    salt: bytes
    commitment: bytes
    data: bytes | memoryview


def lock(
    layout: Layout,
    symbols: Indices,
    key: bytes,
    salt: bytes,
    secret: bytes,
    kernel: str | None = None,
    chosen: Choices | None = None,
) -> Lockers:
    """`chosen` is each locker's choice, if it has several."""
    if chosen is None:
        chosen = np.zeros(len(layout.subsets) if layout.choices == 1 else 0, np.uint8)
    data, commitment = bytearray(len(layout.subsets) * lib.GK_LOCKER_BYTES), bytearray(32)
    status = lib.gk_lock(
        layout._c[0],
        layout._symbols(symbols),
        _buffer(chosen, len(layout.subsets)),
        _buffer(key, lib.GK_KEY_BYTES),
        _buffer(salt, lib.GK_KEY_BYTES),
        _buffer(secret, lib.GK_SECRET_BYTES),
        _kernel_number(kernel),
        ffi.from_buffer(data),
        ffi.from_buffer(commitment),
    )
    _check(status)
    return Lockers(salt, bytes(commitment), bytes(data))


class Probe:
    """A reading's blocks with the cost of each symbol. Closing it wipes them."""

    def __init__(
        self,
        layout: Layout,
        blocks: Floats,
        codebook: Floats,
        sharpness: float,
        kernel: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.layout = layout
        self._blocks = np.array(blocks, np.float32, order="C")
        width = codebook.shape[1]
        result = ffi.new("gk_probe **")
        status = lib.gk_probe_new(
            layout._c[0],
            _buffer(self._blocks, layout.blocks * width, "float"),
            _buffer(
                np.ascontiguousarray(codebook, np.float32), layout.alphabet // 2 * width, "float"
            ),
            width,
            sharpness,
            _kernel_number(kernel),
            threads or cores(),
            result,
        )
        _check(status)
        self._handle = ffi.gc(result[0], lib.gk_probe_free)

    @property
    def _c(self) -> Any:
        if self._handle is None:
            raise BadInput("this probe is closed")
        return self._handle

    @property
    def lowest_cost(self) -> int:
        return int(lib.gk_probe_lowest_cost(self._c))

    def symbols(self) -> Indices:
        """The nearest symbol for each block."""
        nearest = ffi.buffer(lib.gk_probe_symbols(self._c), 2 * self.layout.blocks)
        return np.frombuffer(nearest, np.uint16).copy()

    def costs(self) -> Indices:
        """Blocks x alphabet, in units of 1/COST_PER_BIT bits."""
        costs = np.empty((self.layout.blocks, self.layout.alphabet), np.uint16)
        lib.gk_probe_costs(self._c, ffi.from_buffer("uint16_t[]", costs))
        return costs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ffi.release(self._c)
        self._handle = None
        self._blocks.fill(0)


class Searcher:
    """Tries at one set of lockers under one HMAC key. `hashes` counts the candidates so far.

    A key that is slow to come may be a function, which the first try calls.
    """

    def __init__(
        self,
        lockers: Lockers,
        key: bytes | Callable[[], bytes],
        *,
        cancel: Cancel | None = None,
        threads: int | None = None,
        kernel: str | None = None,
    ) -> None:
        self.hashes = 0
        self._lockers = lockers
        self._key = key
        self._cancel = cancel or Cancel()
        self._threads = threads or cores()
        self._kernel = _kernel_number(kernel)

    def scan(self, layout: Layout, symbols: Indices) -> bytes | None:
        """The secret, if some locker's symbols are all right."""
        arguments = layout._c[0], layout._symbols(symbols)
        return self._run(layout, len(layout.subsets) * layout.choices, lib.gk_scan, *arguments)

    def search(self, probe: Probe, low: int, high: int, budget: int) -> bytes | None:
        """The secret, if a candidate that costs from `low` up to `high` opens its locker."""
        return self._run(probe.layout, budget, lib.gk_search, probe._c, low, high)

    def _run(self, layout: Layout, budget: int, function: Any, *arguments: Any) -> bytes | None:
        if callable(self._key):
            self._key = self._key()
        buffers = {
            "key": _buffer(self._key, lib.GK_KEY_BYTES),
            "salt": _buffer(self._lockers.salt, lib.GK_KEY_BYTES),
            "commitment": _buffer(self._lockers.commitment, 32),
            "lockers": _buffer(self._lockers.data, len(layout.subsets) * lib.GK_LOCKER_BYTES),
            "cancel": _buffer(self._cancel.flag, 1),
        }
        settings = {"kernel": self._kernel, "threads": self._threads, "budget": budget}
        call = ffi.new("gk_call *", buffers | settings)
        try:
            status = function(*arguments, call)
            self.hashes += call.hashes
            _check(status)
            return bytes(call.secret) if status == lib.GK_OPENED else None
        finally:
            lib.gk_wipe(call.secret, lib.GK_SECRET_BYTES)
