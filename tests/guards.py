"""Real guards for the tests and benchmarks, each a process of its own on loopback."""

import datetime
import importlib.util
import ipaddress
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from glancekey.guard import Server, Tpm
from glancekey.guard.service.admin import Admin
from glancekey.guard.service.database import Database

TOOLS = Path(__file__).parents[1] / "build/guard-tools/bin"


def program(name):
    found = shutil.which(name, path=f"{TOOLS}:{os.environ['PATH']}")
    return found or pytest.skip(f"no {name}; run `make tools`")


def free_port():
    """One whose successor is free too, as swtpm takes both. They lie below those that the kernel
    gives to clients, so that nothing takes one while its server restarts."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2)) % 10000 * 2
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(("127.0.0.1", port))
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
        return port


def until(ready, process):
    deadline = time.monotonic() + 60
    while not ready():
        assert process.poll() is None and time.monotonic() < deadline, f"{process.args} failed"
        time.sleep(0.01)


class Process:
    """Stopping is SIGKILL."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        until(self._listens, self.process)

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _listens(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))


class SoftwareTpm(Process):
    def __init__(self, folder):
        if not importlib.util.find_spec("tpm2_pytss"):
            pytest.skip("no tpm2-pytss; run `make tools`")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.tcti = f"swtpm:host=127.0.0.1,port={self.port}"
        self.options = ["--guard", f"tpm:{self.tcti}"]
        self.command = [
            *(program("swtpm"), "socket", "--tpm2", "--tpmstate", f"dir={folder}"),
            *("--server", f"type=tcp,bindaddr=127.0.0.1,port={self.port}"),
            *("--ctrl", f"type=tcp,bindaddr=127.0.0.1,port={self.port + 1}"),
            *("--flags", "not-need-init,startup-clear", "--log", "file=/dev/null"),
        ]

    def guard(self):
        return Tpm(self.tcti)

    def raw(self):
        from tpm2_pytss import ESAPI

        return ESAPI(self.tcti)

    def indices(self):
        from tpm2_pytss.constants import TPM2_CAP, TPM2_HC

        with self.raw() as tpm:
            _, found = tpm.get_capability(TPM2_CAP.HANDLES, TPM2_HC.NV_INDEX_FIRST, 254)
            return [int(handle) for handle in found.data.handles]

    def latches(self):
        return len(self.indices()) / 2

    def wipe(self):
        from tpm2_pytss.constants import ESYS_TR

        with self.raw() as tpm:
            tpm.clear(ESYS_TR.LOCKOUT)


class GuardServer(Process):
    """`glancekey guard serve`, with one device."""

    def __init__(self, folder, database=None, *, tls=False):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.database = database or str(folder / "guard.db")
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.ca, key = certificate(folder) if tls else (None, None)
        self.command = [
            *(sys.executable, "-m", "glancekey", "guard", "serve"),
            *("--database", self.database, "--port", str(self.port)),
            *(("--cert", self.ca, "--key", key) if tls else ()),
        ]
        self.token = self.add_device(f"device {self.port}")
        (folder / "token").write_text(self.token)
        self.options = ["--guard", self.url, "--guard-token", str(folder / "token")]

    def guard(self, token=None):
        return Server(self.url, token or self.token, ca=self.ca, timeout=30)

    @contextmanager
    def admin(self):
        with closing(Database(self.database)) as database:
            yield Admin(database)

    def sql(self, statement):
        with closing(Database(self.database)) as database, database.transaction() as db:
            result = db.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def add_device(self, name):
        tokens = []
        with self.admin() as admin:
            admin.add_device(name, tokens.append)
        return tokens[0]

    def latches(self):
        return self.sql("SELECT count(seed) FROM latches")[0][0]

    def wipe(self):
        self.sql("DELETE FROM latches")


def certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=guard")
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    day = datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return folder / "cert.pem", folder / "key.pem"


@contextmanager
def postgresql():
    """The URL of a throwaway server."""
    initdb, postgres, port = program("initdb"), program("postgres"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
        other = _not_root(Path(folder))
        command = [
            *other,
            initdb,
            "-NA",
            "trust",
            "-U",
            "guard",
            "-E",
            "UTF8",
            "--no-locale",
            "data",
        ]
        subprocess.run(command, check=True, **quiet)
        command = [*other, postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, **quiet) as process:
            try:
                status = Path(folder, "data/postmaster.pid")
                until(lambda: status.exists() and "ready" in status.read_text(), process)
                yield f"postgresql://guard@127.0.0.1:{port}/postgres"
            finally:
                process.send_signal(2)  # its fast shutdown


def _not_root(folder):
    """PostgreSQL will not run as root. In a user namespace it can still read root's files."""
    if os.geteuid():
        return []
    command = ["unshare", "--map-user=1", "--map-group=1"]
    if subprocess.run([*command, "true"], stderr=subprocess.DEVNULL).returncode == 0:
        return command
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


KINDS = {"tpm": SoftwareTpm, "server": GuardServer}
