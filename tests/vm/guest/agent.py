"""Runs the host's shell commands as root, outside any session. Its terminal is a serial port.

It also reads files, since starting a program to watch one would take much of the emulated CPU.
"""

import json
import subprocess
import sys
import tempfile
import tty
from pathlib import Path

tty.setraw(0)
print("\nlistening", flush=True)
for request in map(json.loads, sys.stdin):
    if isinstance(request, dict):
        print(json.dumps([0, Path(request["read"]).read_bytes().decode("latin-1")]), flush=True)
        continue
    # A file, since a pipe would stay open for as long as any program that the command left running.
    with tempfile.TemporaryFile(dir="/run") as output:
        command = ["bash", "-eo", "pipefail", "-c", request]
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        print(json.dumps([status, output.read().decode(errors="replace")]), flush=True)
