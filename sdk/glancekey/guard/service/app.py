"""The guard server as an ASGI application."""

import logging
import time
from collections.abc import Callable
from typing import Annotated, Any

import prometheus_client as prometheus
from fastapi import FastAPI, Header, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, Field, StringConstraints
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glancekey import limits
from glancekey.basics import text
from glancekey.errors import StoreError
from glancekey.guard import oprf
from glancekey.guard.service.database import Database, guard
from glancekey.guard.service.rules import Refusal, visit

log = logging.getLogger(__name__)
_LATCH = "/v1/guards/{guard_id}/latches/{latch_id}"
_raw = bytes.fromhex

Hex32 = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
Hex64 = Annotated[str, StringConstraints(pattern="^[0-9a-f]{128}$")]
Bearer = Annotated[str, Header(alias="Authorization")]


class Guess(BaseModel):
    blinded: Annotated[Hex32, AfterValidator(lambda digits: oprf.check(_raw(digits)).hex())]


class NewLatch(Guess):
    user: Annotated[str, AfterValidator(lambda name: text.name(name))]
    login_key: Hex32


class Login(BaseModel):
    serial: Annotated[int, Field(ge=0, lt=2**63)]
    signature: Hex64


def application(database: Database) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    registry = prometheus.CollectorRegistry()
    _add_latches(app, database)
    _add_refusals(app)

    @app.get("/health")
    def health() -> dict[str, str]:
        with database.transaction() as db:
            db.execute(guard.select())
        return {"status": "ok"}

    @app.get("/metrics")
    def metrics() -> Response:
        kind = prometheus.CONTENT_TYPE_LATEST
        return Response(prometheus.generate_latest(registry), media_type=kind)

    return _metered(_bounded(app), registry)


def _add_latches(app: FastAPI, database: Database) -> None:
    def visiting(header: str, guard_id: str = "") -> Any:
        return visit(database, header.removeprefix("Bearer "), _raw(guard_id) or None)

    @app.get("/v1/guard")
    def identify(token: Bearer = "") -> dict[str, str]:
        with visiting(token):
            return {"guard": database.identity.hex()}

    @app.put(_LATCH)
    def create(guard_id: Hex32, latch_id: Hex32, body: NewLatch, token: Bearer = "") -> Any:
        with visiting(token, guard_id) as call:
            seed = call.create(_raw(latch_id), body.user, _raw(body.login_key))
        evaluation, public_key = oprf.evaluate(seed, _raw(body.blinded))
        return {"evaluation": evaluation.hex(), "public_key": public_key.hex()}

    @app.post(f"{_LATCH}/guesses")
    def guess(guard_id: Hex32, latch_id: Hex32, body: Guess, token: Bearer = "") -> Any:
        with visiting(token, guard_id) as call:
            seed, serial = call.guess(_raw(latch_id))
        return {"evaluation": oprf.evaluate(seed, _raw(body.blinded))[0].hex(), "serial": serial}

    @app.post(f"{_LATCH}/logins")
    def login(guard_id: Hex32, latch_id: Hex32, body: Login, token: Bearer = "") -> Any:
        with visiting(token, guard_id) as call:
            call.login(_raw(latch_id), body.serial, _raw(body.signature))
        return {"forgiven": body.serial}

    @app.get(_LATCH)
    def holds(guard_id: Hex32, latch_id: Hex32, token: Bearer = "") -> Any:
        with visiting(token, guard_id) as call:
            call.latch(_raw(latch_id))
        return {"held": latch_id}

    @app.delete(_LATCH)
    def destroy(guard_id: Hex32, latch_id: Hex32, token: Bearer = "") -> Any:
        with visiting(token, guard_id) as call:
            call.destroy(_raw(latch_id))
        database.scrub()
        return {"destroyed": latch_id}


def _add_refusals(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return JSONResponse({"error": refusal.error, **refusal.details}, refusal.status)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        fields = [".".join(map(str, problem["loc"])) for problem in error.errors()]
        return JSONResponse({"error": "malformed", "fields": fields}, 400)

    @app.exception_handler(StoreError)
    async def unavailable(_: Request, error: StoreError) -> Response:
        log.error("%s", error)
        return JSONResponse({"error": "database"}, 503)


def _bounded(app: Callable[[Scope, Receive, Send], Any]) -> ASGIApp:
    """Refuses a body that is long, or does not say how long it is, before reading any of it."""

    async def bounded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        length = int(headers.get(b"content-length", 0))
        fits = length <= limits.GUARD_MESSAGE_BYTES and b"transfer-encoding" not in headers
        refusal = JSONResponse({"error": "too long"}, 413, {"Connection": "close"})
        await (app if fits else refusal)(scope, receive, send)

    return bounded


def _metered(app: ASGIApp, registry: prometheus.CollectorRegistry) -> ASGIApp:
    seconds = prometheus.Histogram(
        "glancekey_guard_request_seconds",
        "Requests, and how long they took",
        ["call", "status"],
        buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 2),
        registry=registry,
    )

    async def metered(scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()

        async def observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                call = getattr(scope.get("endpoint"), "__name__", "other")
                seconds.labels(call, message["status"]).observe(time.monotonic() - started)
            await send(message)

        await app(scope, receive, observed)

    return metered
