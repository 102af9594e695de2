"""An enrolment stays with its owner, and its new PINs and names are sound."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stand_in
from glancekey import BadCapture, BadInput, Enroller, NoMatch, Verifier, WrongKey, eyes
from glancekey.basics import text
from glancekey.pipeline.images import decode
from stand_in import PIN, Site

METHODS = ["rotate", "change_pin", "add_look"]


@pytest.fixture
def site(tmp_path):
    with stand_in.cheap_pins():
        yield Site(tmp_path / "store", stand_in.Bundle())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("opened_by", ["enrolment", "verification", "rotation"])
def test_new_images_must_show_whoever_opened_the_key(site, method, opened_by):
    key = site.enrol("ada")
    key = site.verify("ada") if opened_by == "verification" else key
    key = site.rotate("ada", key) if opened_by == "rotation" else key
    change = getattr(site.enroller, method)
    with pytest.raises(BadCapture, match="recovery code") as caught:
        change("ada", stand_in.images("eve"), key=key, pin=PIN)
    assert caught.value.reason == "different people"
    assert site.verify("ada") == key
    with pytest.raises(NoMatch):
        site.verify("ada", person="eve")
    change("ada", stand_in.images("ada in glasses"), key=key, pin=PIN)
    assert site.verify("ada", person="ada in glasses")


@pytest.mark.parametrize("method", METHODS)
def test_a_recovery_code_lets_another_face_in(site, method):
    key = site.enrol("ada")
    recovered = site.verifier.recover("ada", site.enroller.new_recovery_code("ada", key))
    keys = {"key": key, "recovered": recovered} if method == "add_look" else {"key": recovered}
    getattr(site.enroller, method)("ada", stand_in.images("eve"), pin=PIN, **keys)
    assert site.verify("ada", person="eve")


def test_another_users_recovery_code_does_not(site):
    key, other = site.enrol("ada"), site.enrol("eve")
    recovered = site.verifier.recover("eve", site.enroller.new_recovery_code("eve", other))
    with pytest.raises(WrongKey):
        site.enroller.add_look("ada", stand_in.images("eve"), key=key, pin=PIN, recovered=recovered)


LOOK_ALIKES = [(8, 12), (12, 8), (20, 2)]


@pytest.mark.parametrize("pair", LOOK_ALIKES)
def test_a_look_alike_cannot_hide_among_the_new_images(face, photos, store, pair):
    owner, other = map(photos, pair)
    key = Enroller(face, store).enroll("ada", owner[:5], pin=None)
    with pytest.raises(BadCapture) as caught:
        Enroller(face, store).rotate("ada", [*owner[:3], *other[:3]], key=key, pin=None)
    assert caught.value.reason == "different people"


@pytest.mark.parametrize("pair", LOOK_ALIKES)
@pytest.mark.parametrize("theirs", [1, 2, 8])
def test_someone_who_was_in_the_opening_frames_cannot_take_over(face, photos, store, pair, theirs):
    owner, other = ([decode(path) for path in photos(person)] for person in pair)
    enroller = Enroller(face, store)
    enroller.enroll("ada", owner[:5], pin=None)
    key = Verifier(face, store).verify("ada", iter([*other[:theirs], *owner]))
    with pytest.raises(BadCapture) as caught:
        enroller.rotate("ada", other[:5], key=key, pin=None)
    assert caught.value.reason == "different people"


def test_a_face_key_does_not_pass_to_an_eye(face, iris, photos, store):
    key = Enroller(face, store).enroll("ada", photos(2)[:5], pin=None)
    with pytest.raises(BadCapture, match="recovery code"):
        Enroller(iris, store).rotate(
            "ada", [eyes.generate(1, n) for n in range(3)], key=key, pin=None
        )


def test_one_image_given_five_times_is_no_enrolment(site):
    one = stand_in.images("ada")[0]
    for images in [one] * 5, itertools.repeat(one):
        with pytest.raises(BadCapture, match="the same one"):
            site.enroller.enroll("ada", images, pin=PIN)


WEAK = ["1", " ", "20671", "      ", "  12  ", "000000", "123456", "987654", "7890123", "121212"]
WEAK += ["123123", "112233", "abcdef", "ZYXWVU", "qwerty", "aAaAaA", "1 2 3 4 5 6", "e\u0301" * 6]


@pytest.mark.parametrize("pin", WEAK)
def test_a_new_pin_is_not_short_or_plain(site, pin):
    key = site.enrol("ada")
    with pytest.raises(BadInput, match="new PIN"):
        site.enrol("bob", pin)
    for change in site.rotate, site.change_pin:
        with pytest.raises(BadInput, match="new PIN"):
            change("ada", key, pin)


def test_hardly_any_random_pin_is_refused():
    def refused(number):
        try:
            return not text.new_pin(f"{number:06}")
        except BadInput:
            return True

    assert 0 < sum(map(refused, range(0, 10**6, 37))) < 0.01 * 10**6 / 37


def test_an_old_short_pin_and_an_old_odd_name_keep_working(site, monkeypatch):
    user = "ada\u200b "
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(text, "new_pin", text.pin)
        as_it_was.setattr(text, "new_name", text.name)
        site.enrol(user, "1")
    key = site.rotate(user, site.verify(user, "1"), "1")
    site.enroller.add_look(user, stand_in.images(user, 2), key=key, pin="1")
    with pytest.raises(BadInput, match="new PIN"):
        site.rotate(user, key, "2")
    assert site.verify(user, "1") == key


@pytest.mark.parametrize(
    "name",
    ["ada ", " ada", "a\u200bda", "\u202eada", "ada\u2066", "a\u00a0da", "\u3164", "a\ufe0f"],
)
def test_a_new_name_hides_nothing(site, name):
    with pytest.raises(BadInput, match=r"invisible|space"):
        site.enrol(name)


@pytest.mark.parametrize("name", ["Ada Lovelace", "zoë", "李明", "أحمد", "o'neil@example.org"])
def test_ordinary_names_are_welcome(name):
    assert text.new_name(name) == text.shown(name) == name


@settings(derandomize=True)
@given(st.text(st.characters(exclude_categories=())))
def test_whatever_is_shown_is_printable(name):
    assert text.shown(name).isprintable()
    assert text.shown(text.shown(name)) == text.shown(name)


def test_at_the_limit_a_new_look_replaces_the_oldest_extra_one(site):
    key = site.enrol("ada")
    recovered = site.verifier.recover("ada", site.enroller.new_recovery_code("ada", key))
    for look in "bcde":
        site.enroller.add_look("ada", stand_in.images(look), key=key, pin=PIN, recovered=recovered)
    assert [site.verify("ada", person=look) for look in ("ada", *"cde")] == [key] * 4
    with pytest.raises(NoMatch):
        site.verify("ada", person="b")


def test_an_enrolment_knows_when_it_was_made(site, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_800_000_000.5)
    key = site.enrol("ada")
    monkeypatch.setattr("time.time", lambda: 1_900_000_000)
    site.change_pin("ada", key, "558103")
    assert site.store.enrolment("ada").enrolled_at == 1_800_000_000
    site.rotate("ada", key)
    assert site.store.enrolment("ada").enrolled_at == 1_900_000_000
