"""The guard server and its client, over real sockets, on SQLite and on PostgreSQL."""

import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import guards
import stand_in
from glancekey import BadInput, GuardForgot, GuardLocked, GuardUnavailable, Key, UnknownUser
from glancekey.formats.record import GuardKind, Latch
from glancekey.guard import Server, oprf, protocol, server
from glancekey.guard.service import rules
from stand_in import Site

RFC = json.loads((Path(__file__).parent / "vectors/rfc9497.json").read_text())
KEY, RIGHT, TOKEN = Key(bytes(16), bytes(32)), b"r" * 32, "gk1_" + "a" * 43
BUNDLE = stand_in.Bundle()


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with (
        guards.postgresql() as url,
        guards.GuardServer(folder / "a", url) as a,
        guards.GuardServer(folder / "b", url) as b,
    ):
        yield a, b


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    with guards.GuardServer(tmp_path_factory.mktemp("sqlite")) as running:
        yield running


@pytest.fixture(params=["sqlite", "replicas"])
def rig(request):
    found = request.getfixturevalue(request.param)
    running = found[0] if request.param == "replicas" else found
    running.wipe()
    return running


def create(guard, user="ada"):
    return guard.create(user, RIGHT, KEY, lambda _: None)


def call(rig, method, path, body=None, **headers):
    headers = {"Authorization": f"Bearer {rig.token}", "Content-Type": "application/json"} | headers
    with closing(http.client.HTTPConnection("127.0.0.1", rig.port)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def answered(guard, latch):
    with suppress(GuardLocked):
        return guard.answer(latch, lambda: RIGHT)


@pytest.mark.parametrize("vector", RFC["vectors"], ids=lambda vector: vector["input"])
def test_the_rfcs_vectors(vector):
    """The library draws its own blinds and proof nonces, so those bytes cannot be compared."""
    seed, info = bytes.fromhex(RFC["seed"]), bytes.fromhex(RFC["info"])
    evaluation, public_key = oprf.evaluate(seed, bytes.fromhex(vector["blinded"]), info)
    assert (evaluation[64:].hex(), public_key.hex()) == (vector["evaluated"], RFC["public_key"])
    blinded, finalize = oprf.blind(bytes.fromhex(vector["input"]))
    assert finalize(*oprf.evaluate(seed, blinded, info)).hex() == vector["output"]
    with pytest.raises(ValueError, match="proof"):
        finalize(oprf.evaluate(bytes(32), blinded, info)[0], public_key)


def test_a_stolen_kiosk_is_one_revocation(rig, tmp_path):
    kiosk = Site(tmp_path / "kiosk", BUNDLE, guard=rig.guard(rig.add_device("kiosk")))
    keys = {user: kiosk.enrol(user) for user in ("ada", "bob")}
    spare = kiosk.copy(tmp_path / "backup", rig.guard())
    with rig.admin() as admin:
        admin.revoke_device("kiosk")
        for user, key in [*keys.items()] * 2:
            with pytest.raises(GuardUnavailable, match="refuses this device"):
                kiosk.verify(user)
            assert spare.verify(user) == key
        events = [row["event"] for row in admin.audit(9, device="kiosk")]
        assert events[3] == "device revoked" and set(events[4:]) == {"refused: revoked device"}
        assert len(events[4:]) <= 2  # one a minute
        assert [row["name"] for row in admin.devices() if row["revoked"]] == ["kiosk"]
        with pytest.raises(BadInput, match="another name"):
            admin.add_device("kiosk", print)


def test_an_administrator_lists_and_revokes_users(rig, tmp_path):
    name, site = "o'Brien\"; DROP TABLE latches; --%s", Site(tmp_path, BUNDLE, guard=rig.guard())
    site.enrol(name), site.enrol("bob"), site.verify(name)
    with rig.admin() as admin:
        assert {row["user"]: row["failures"] for row in admin.users()} == {name: 0, "bob": 0}
        assert admin.revoke_user(name) == 1
        with pytest.raises(UnknownUser):
            admin.revoke_user(name)
        events = [row["event"] for row in admin.audit(10, user=name)]
    assert events == ["enrolled", "guess", "login", "user revoked"]
    with pytest.raises(GuardForgot):
        site.verify(name)
    assert site.verify("bob")


def test_waits_grow_and_only_a_fresh_signature_ends_them(rig):
    guard = rig.guard()
    latch, _ = create(guard)
    first = guard.answer(latch, lambda: RIGHT)
    first.confirm(KEY)
    answers = [guard.answer(latch, lambda: RIGHT) for _ in range(rules.FREE_GUESSES)]
    first.confirm(KEY)  # a replay
    answers[-1].confirm(Key(b"another secret..", bytes(32)))
    guard._confirm(guard._connect(), latch, 1000, KEY)  # for guesses yet to come
    for wait in (30, 60, 120):
        with pytest.raises(GuardLocked) as refusal:
            guard.answer(latch, lambda: RIGHT)
        assert wait - 15 < refusal.value.retry_after <= wait
        rig.sql(f"UPDATE latches SET last_guess = last_guess - {wait}")
        last = guard.answer(latch, lambda: RIGHT)
    last.confirm(KEY)
    assert guard.answer(latch, lambda: RIGHT).value == first.value
    assert rules.wait_after(22) == rules.wait_after(10**6) == 24 * 3600


def test_a_login_is_proved_even_if_its_connection_has_closed(sqlite):
    guard = sqlite.guard()
    answer = guard.answer(create(guard, "slow")[0], lambda: RIGHT)
    with sqlite.stopped():
        pass
    answer.confirm(KEY)
    assert sqlite.sql("SELECT guesses, forgiven FROM latches WHERE user = 'slow'") == [(1, 1)]


def test_a_slow_request_cannot_make_a_latch_that_was_swept(rig):
    guard = rig.guard()
    with pytest.raises(GuardUnavailable, match="409"):
        guard.create("ada", RIGHT, KEY, note=guard.destroy)
    assert rig.latches() == 0


def test_parallel_guesses_never_pass_the_limit(replicas, sqlite):
    for rigs in (replicas, [sqlite]):
        clients = [rig.guard() for rig in rigs]
        latches = [create(clients[0])[0] for _ in range(3)]
        jobs = [(clients[n % len(clients)], latch) for latch in latches for n in range(40)]
        with ThreadPoolExecutor(24) as pool:
            given = list(pool.map(lambda job: bool(answered(*job)), jobs))
        assert [sum(given[n : n + 40]) for n in (0, 40, 80)] == [rules.FREE_GUESSES] * 3


def test_a_killed_replica_loses_nothing(replicas):
    doomed, survivor = replicas
    made, given = [], []

    def work(_):
        with suppress(GuardUnavailable):
            for _ in range(200):
                latch, answer = create(doomed.guard())
                made.append((latch, answer.value))
                for _ in range(3):
                    doomed.guard().answer(latch, lambda: RIGHT)
                    given.append(latch)

    with ThreadPoolExecutor(4) as pool:
        working = pool.map(work, range(4))
        guards.until(lambda: len(made) >= 6, doomed.process)
        with doomed.stopped():
            list(working)
    for latch, value in made:
        more = list(iter(lambda: answered(survivor.guard(), latch), None))  # noqa: B023
        assert {answer.value for answer in more} == {value}
        assert rules.FREE_GUESSES - 1 <= len(more) + given.count(latch) <= rules.FREE_GUESSES


def test_a_destroyed_seed_and_a_token_are_not_on_the_servers_disk(sqlite):
    sqlite.wipe()
    latch, _ = create(guard := sqlite.guard())
    ((seed,),) = sqlite.sql("SELECT seed FROM latches")
    files = list(sqlite.folder.glob("guard.db*"))
    assert any(seed in file.read_bytes() for file in files)
    guard.destroy(latch)
    for file in files:
        assert not file.stat().st_mode & 0o077
        assert seed not in file.read_bytes() and sqlite.token.encode() not in file.read_bytes()
    assert sqlite.token not in repr(guard)


def test_health_and_metrics_need_no_token_and_name_nobody(rig):
    latch, _ = create(rig.guard())
    rig.guard().answer(latch, lambda: RIGHT)
    assert call(rig, "GET", "/health", Authorization="") == (200, '{"status":"ok"}')
    status, metrics = call(rig, "GET", "/metrics", Authorization="")
    assert status == 200 and 'request_seconds_count{call="guess",status="200"}' in metrics
    assert "ada" not in metrics and latch.id.hex() not in metrics


def test_a_broken_database_fails_the_health_check_and_is_no_revocation(sqlite):
    latch, _ = create(sqlite.guard())
    with closing(guards.Database(sqlite.database)) as database:
        with database.transaction() as db:
            db.exec_driver_sql("ALTER TABLE guard RENAME TO a")
            db.exec_driver_sql("ALTER TABLE devices RENAME TO b")
        try:
            assert call(sqlite, "GET", "/health")[0] == 503
            with pytest.raises(GuardUnavailable, match="its database"):
                sqlite.guard().answer(latch, lambda: RIGHT)
        finally:
            with database.transaction() as db:
                db.exec_driver_sql("ALTER TABLE a RENAME TO guard")
                db.exec_driver_sql("ALTER TABLE b RENAME TO devices")


def test_every_call_needs_a_token(sqlite):
    latch, _ = create(sqlite.guard())
    stranger = sqlite.guard(TOKEN)
    for use in (stranger.holds, stranger.destroy, lambda it: stranger.answer(it, lambda: RIGHT)):
        with pytest.raises(GuardUnavailable, match="refuses this device"):
            use(latch)
    with pytest.raises(GuardUnavailable, match="refuses this device"):
        create(stranger)
    assert sqlite.guard().holds(latch)


VALUES = st.one_of(
    st.none(),
    st.integers(),
    st.text(max_size=9),
    st.binary(min_size=32, max_size=64).map(bytes.hex),
)
NAMES = st.sampled_from(["blinded", "user", "login_key", "serial", "signature"])


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([("PUT", ""), ("POST", "/guesses"), ("POST", "/logins")]),
    st.one_of(st.binary(), st.dictionaries(NAMES, VALUES, min_size=3).map(json.dumps)),
)
def test_no_request_breaks_the_server(sqlite, route, body):
    latch = Latch(GuardKind.SERVER, sqlite.guard().identify(), bytes(32))
    assert call(sqlite, route[0], server._path(latch) + route[1], body)[0] < 500


def test_bad_requests_are_named_and_cost_no_guess(sqlite):
    latch, _ = create(sqlite.guard(), "careless")
    path = f"{server._path(latch)}/guesses"
    status, reply = call(sqlite, "POST", path, json.dumps({"blinded": "00" * 32}))
    assert status == 400 and "blinded" in reply
    assert call(sqlite, "POST", path, **{"Content-Length": str(10**9)})[0] == 413
    assert call(sqlite, "POST", path, **{"Transfer-Encoding": "chunked"})[0] == 413
    assert sqlite.sql("SELECT guesses FROM latches WHERE user = 'careless'") == [(0,)]


def test_tls_is_checked(tmp_path):
    with guards.GuardServer(tmp_path, tls=True) as rig:
        site = Site(tmp_path / "store", BUNDLE, guard=rig.guard())
        assert site.enrol("ada") == site.verify("ada")
        with pytest.raises(GuardUnavailable, match="certificate"):
            replace(site, guard=Server(rig.url, rig.token)).verify("ada")


@pytest.mark.parametrize(
    "url",
    [
        *("http://guard.example", "http://127.0.0.1.example", "http://localhost@guard.example"),
        *("https://ada:secret@guard.example", "ftp://127.0.0.1", "guard.example", "https://"),
        *("https://guard.example:port", "https://guard.example/?secret", "https://a b", None),
        "https://a..b",
    ],
)
def test_a_bad_url_is_refused_before_any_connection(url):
    with pytest.raises(BadInput) as refusal:
        Server(url, TOKEN)
    assert "secret" not in str(refusal.value)
    assert protocol.is_loopback("::1") and protocol.is_loopback("localhost")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, b"<html>"),
        (200, b"[" * 4000),
        (200, b"{}"),
        (200, json.dumps({"evaluation": "00" * 96, "serial": 1}).encode()),
        (302, b""),
        (404, b"not found"),
        (429, b'{"error": "wait", "retry_after": NaN}'),
        (None, b""),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_strange_server_is_unavailable_and_nothing_worse(status, body):
    class Strange(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status is None:
                return time.sleep(0.3)
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body)

        do_DELETE = do_POST

    latch = Latch(GuardKind.SERVER, bytes(32), bytes(32), bytes.fromhex(RFC["public_key"]))
    with HTTPServer(("127.0.0.1", 0), Strange) as strange:
        guard = Server(f"http://127.0.0.1:{strange.server_port}", TOKEN, timeout=0.2)
        for use in (guard.destroy, lambda it: guard.answer(it, lambda: RIGHT)):
            (thread := threading.Thread(target=strange.handle_request)).start()
            with pytest.raises(GuardUnavailable):
                use(latch)
            thread.join()
