"""Listening for devices: with TLS, or on loopback."""

import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn

from glancekey.errors import BadInput
from glancekey.guard import protocol
from glancekey.guard.service.app import application
from glancekey.guard.service.database import Database


def serve(
    database: Callable[[], Database],
    host: str,
    port: int,
    tls: tuple[Path, Path] | None,
    announce: Callable[[str], None],
) -> None:
    """Until a signal. `tls` is a certificate chain and its key, and `announce` is given the URL."""
    if not tls and not protocol.is_loopback(host):
        raise BadInput(f"plain HTTP is only for loopback; give --cert and --key to serve on {host}")
    if tls:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*tls, password="")
        except OSError as error:
            raise BadInput(f"cannot use {tls[0]} with the key {tls[1]}: {error.strerror}") from None
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        application(database()),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family, backlog=config.backlog) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        announce(f"{'https' if tls else 'http'}://{shown}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
