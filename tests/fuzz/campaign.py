"""Building, seeding and running the fuzz targets."""

import io
import os
import re
import runpy
import subprocess
import sys
import sysconfig
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from glancekey.bundle import BUILT_IN
from glancekey.daemon import protocol
from glancekey.formats import recovery
from glancekey.formats.record import Binding, Look, Record, Stretch
from glancekey.formats.scheme import Scheme
from glancekey.keys import Key
from glancekey.pipeline import images, kernels

HERE = Path(__file__).parent
NATIVE = HERE.parents[1] / "native"
CORE = sorted(NATIVE.glob("*.c"))
IN_PYTHON = ("record", "scheme", "manifest", "daemon", "image")
IN_C = {"search": CORE, "pam_reply": []}
TARGETS = (*IN_PYTHON, *IN_C)
_FLAGS = (
    "-O1 -g -std=gnu11 -pthread -fno-sanitize-recover=all"
    " -fsanitize=fuzzer-no-link,address,undefined,float-cast-overflow"
    " -fno-sanitize-coverage=trace-cmp"  # tracing each comparison slows the hashing
    " -D_Pragma(x)= -Wno-builtin-macro-redefined"  # unrolled SHA-256 takes minutes to instrument
)


class Outcome(NamedTuple):
    clean: bool
    executions: int
    cpu_seconds: float
    log: str


def seeds(target):
    replies = [protocol.encode_reply(protocol.Reply(status, b"text")) for status in protocol.Status]
    if target == "record":
        plain = Binding("ada", bytes(32), bytes(32), 0, False, None)
        full = replace(plain, has_device_secret=True, stretch=Stretch(bytes(16), 64, 1, 1))
        look, key = Look(bytes(32), bytes(32), bytes(36)), Key(bytes(16), bytes(32))
        records = Record(plain, (look,)), Record(full, (look, look), bytes(24))
        return [record.signed(key).encode() for record in records]
    if target == "scheme":
        arrays = np.ones(1), np.ones((16, 1)), np.eye(2, 8)
        blocks = Scheme("m", "e", "p", "d", *arrays, 2, 2, 8, 64, 3, 0)
        subsets = np.arange(16).reshape(8, 2)
        signs = replace(blocks, codebook=np.ones((1, 1)), bases=0, variants=0, subsets=subsets)
        return [blocks.encode(), signs.encode(), replace(blocks, choices=2).encode()]
    if target == "manifest":
        whole = [path.read_bytes() for path in sorted(BUILT_IN.glob("*/manifest.json"))]
        return [*whole, bytes([0, 20, 2, 3]), bytes([1, 30, 0, 0])]
    if target == "daemon":
        pins = "206714", recovery._with_check("7" * 26)
        requests = (
            protocol.Request(verb, "zoë", pin, b"password")
            for verb in protocol.Verb
            for pin in pins
        )
        return [message[2:] for message in (*replies, *map(protocol.encode_request, requests))]
    if target == "image":
        return list(_pictures())
    if target == "pam_reply":
        return [*replies, b"".join(replies), (4096).to_bytes(2) + b"ok\0" + b"x" * 4092 + b"\0"]
    # Choices, kernel, width, lockers, size, blocks and alphabet, then noise.
    shapes = (1, 0, 16, 1, 44, 7, 20, 0, 32), (3, 1, 1, 0, 9, 200, 40, 0, 2)
    return [bytes(shape) + np.random.default_rng(0).bytes(200) for shape in shapes]


def _pictures():
    """Each format in each mode that it can hold, turned by an EXIF tag where it takes one."""
    pillow_heif.register_heif_opener()
    ramp = Image.linear_gradient("L").resize((17, 16))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.XResolution] = 72.0
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2000:01:01 00:00:00"
    for kind, mode in product(images.FORMATS, ("1", "L", "P", "RGB", "RGBA", "CMYK", "I;16", "F")):
        with io.BytesIO() as file, suppress(OSError, ValueError, KeyError):
            ramp.convert(mode).save(file, kind, exif=exif.tobytes())
            yield file.getvalue()


def _compile(output, *arguments):
    flags = _FLAGS.split() + ([] if "avx512" in kernels.available() else ["-DGK_SIMULATE_AVX512"])
    command = ["clang", *flags, f"-I{NATIVE}", *arguments, "-lm", "-o", output]
    subprocess.run(command, check=True)


def _prepare(target, folder):
    """Build what the target needs, and give the command that starts it."""
    if target in IN_C:
        _compile(folder / target, "-fsanitize=fuzzer", HERE / f"{target}.c", *IN_C[target])
        return [folder / target]
    if target == "scheme":
        glue = folder / "_native.c"
        builder = runpy.run_path(NATIVE / "build_extension.py")["builder"]
        builder.emit_c_code(str(glue))
        python = sysconfig.get_path("include")
        _compile(folder / "_native.so", "-shared", "-fPIC", f"-I{python}", glue, *CORE)
    runtime = Path(find_spec("atheris").origin).parents[1] / "asan_with_fuzzer.so"
    # ASan sees the edges of Python's buffers only if they come from malloc. Python frees little
    # at exit, so the C targets are the ones that look for leaks. A default quarantine of its small
    # objects would pass the memory limit by itself.
    options = "detect_leaks=0:quarantine_size_mb=32"
    settings = f"LD_PRELOAD={runtime}", "PYTHONMALLOC=malloc", f"ASAN_OPTIONS={options}"
    return ["env", *settings, sys.executable, HERE / "parsers.py", target]


def run(target, folder, *options):
    """Fuzz in `folder`, which keeps the corpus and any finding. `options` are libFuzzer's."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    command = _prepare(target, folder)
    limits = "-max_len=4200", "-timeout=60", "-rss_limit_mb=1024", "-print_final_stats=1"
    # libFuzzer's memory limit reads the peak, which exec carries over from a large parent.
    # Behind a small process that forks, it starts afresh.
    command = ["timeout", "--foreground", "0", *command]
    with (folder / "log").open("wb") as log:
        fuzzer = subprocess.Popen(
            [*command, corpus, *limits, *options], cwd=folder, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(fuzzer.pid, 0)
        fuzzer.returncode = os.waitstatus_to_exitcode(status)
    output = (folder / "log").read_text(errors="replace")
    executions = re.search(r"number_of_executed_units: (\d+)", output)
    return Outcome(
        fuzzer.returncode == 0,
        int(executions[1]) if executions else 0,
        usage.ru_utime + usage.ru_stime,
        output[-3000:],
    )
