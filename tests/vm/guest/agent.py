"""Runs the host's shell commands as root, outside any session. Its terminal is a serial port."""

import json
import subprocess
import sys
import tempfile
import tty

tty.setraw(0)
print("\nlistening", flush=True)
for line in sys.stdin:
    # A file, since a pipe would stay open for as long as any program that the command left running.
    with tempfile.TemporaryFile(dir="/run") as output:
        command = ["bash", "-eo", "pipefail", "-c", json.loads(line)]
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        print(json.dumps([status, output.read().decode(errors="replace")]), flush=True)
