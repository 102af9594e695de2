"""docs/format.md as code. It shares nothing with the SDK, so that each checks the other."""

import hmac
import io
import math
import struct
import unicodedata
from hashlib import sha256, shake_256
from itertools import product
from types import SimpleNamespace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap


class Refused(Exception):
    """Its argument is "damaged", "no match" or "tampered"."""


def need(condition, outcome="damaged"):
    if not condition:
        raise Refused(outcome)


class Bytes(io.BytesIO):
    def take(self, codes):
        data = self.read(size := struct.calcsize("<" + codes))
        need(len(data) == size)
        return struct.unpack("<" + codes, data)

    def text(self):
        return self.take(f"{self.take('B')[0]}s")[0]


def utf8(string):
    return unicodedata.normalize("NFC", string).encode()


def text(string):
    return bytes([len(utf8(string))]) + utf8(string)


def kdf(material, salt, purpose, context=b"", n=32):
    key, block, output = hmac.digest(salt, material, "sha256"), b"", b""
    for counter in range(1, math.ceil(n / 32) + 1):
        message = block + text("glancekey " + purpose) + context + bytes([counter])
        output += (block := hmac.digest(key, message, "sha256"))
    return output[:n]


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def read_scheme(data):
    at, s = Bytes(data), SimpleNamespace(id=sha256(data).digest())
    magic, version = at.take("4sH")
    need(magic == b"GKSC" and version in (1, 2))
    s.names = [at.text() for _ in range(4)]
    features, s.dimensions, s.width, s.alphabet, s.size = at.take("5I")
    s.bases, s.variants, s.lockers, _, _, _ = at.take("4I2f")
    (s.choices,) = at.take("I") if version == 2 else (1,)
    s.mean = at.take(f"{features}f")
    s.matrix = [at.take(f"{features}f") for _ in range(s.dimensions)]
    s.codebook = [at.take(f"{s.width}f") for _ in range(s.alphabet // 2)]
    s.subsets = [] if s.bases else [at.take(f"{s.size}H") for _ in range(s.lockers)]
    need(not at.read())
    return s


def reading(s, embeddings, weights):
    views = [
        [dot(row, [x - m for x, m in zip(e, s.mean, strict=True)]) for e in embeddings]
        for row in s.matrix
    ]
    v = [dot(values, weights) for values in views]
    if not s.bases:
        votes = [sum((x > 0) - (x < 0) for x in values) for values in views]
        v = [math.copysign(x, vote or x) for x, vote in zip(v, votes, strict=True)]
    return [x / math.hypot(*v) for x in v]


def rotate(label, instance, count, c, width, x):
    n, span = len(x), range(width)
    stream = shake_256(label + struct.pack("<I", instance)).digest(16 * count * n)
    hadamard = [[(-1) ** (i & j).bit_count() / math.sqrt(width) for j in span] for i in span]
    for r in range(4):
        words = struct.unpack_from(f"<{n}I", stream, 4 * (r * count + c) * n)
        order = sorted(range(n), key=lambda i: words[i] >> 1)
        y = [-x[order[i]] if words[i] & 1 else x[order[i]] for i in range(n)]
        x = [dot(row, y[start : start + width]) for start in range(0, n, width) for row in hadamard]
    return x


def blocks(s, instance, vector, i, choice):
    if not s.bases:
        return [[vector[j]] for j in s.subsets[i]]
    line, basis = divmod(i, s.bases)
    x = rotate(b"glancekey frames", instance, s.bases, basis, s.width, vector)
    found = []
    for slot in range(s.size):
        variant = (line % s.variants + line // s.variants * slot) % s.variants
        if s.choices > 1:
            drawn = shake_256(b"glancekey choices").digest(2 * (i * s.size + slot + 1))[-2:]
            variant = int.from_bytes(drawn, "little") % (s.variants - s.choices + 1) + choice
        block = x[slot * s.width : (slot + 1) * s.width]
        found.append(rotate(b"glancekey variants", instance, s.variants, variant, s.width, block))
    return found


def scores(s, instance, vector, i, choice):
    return [
        [sign * dot(row, block) for row in s.codebook for sign in (1, -1)]
        for block in blocks(s, instance, vector, i, choice)
    ]


def best_choice(s, instance, vector, i):
    return max(range(s.choices), key=lambda c: sum(map(max, scores(s, instance, vector, i, c))))


def symbols(s, instance, vector, i, choice=0):
    return [each.index(max(each)) for each in scores(s, instance, vector, i, choice)]


def message(s, i, locker_symbols, choice=0):
    bits, words = (s.alphabet - 1).bit_length(), [i + 2**24 * choice] + [0] * 7
    for k, symbol in enumerate(locker_symbols):
        words[1 + k // (32 // bits)] |= symbol << k % (32 // bits) * bits
    return struct.pack(">8I", *words)


def read_head(data, user):
    at, h = Bytes(data), SimpleNamespace()
    magic, version = at.take("4sH")
    need(magic == b"GKRC" and version in (1, 2) and at.text() == utf8(user))
    h.enrolment, h.scheme, h.instance, flags = at.take("32s32sIB")
    need(flags < 4)
    h.stretch = at.take("16sIBB") if flags & 1 else None
    if h.stretch:
        _, kib, passes, lanes = h.stretch
        need(8 * lanes <= kib <= 262144 and 1 <= passes <= 8 and 1 <= lanes <= 4)
    if version == 2:
        h.kind, h.guard, h.latch = at.take("B32s32s")
        need(h.kind in (1, 2))
        (h.public_key,) = at.take("32s" if h.kind == 2 else "0s")
    h.binding = data[: at.tell()]
    h.lockers, h.looks, has_recovery, h.digest = at.take("IBB32s")
    need(1 <= h.lockers <= 2**20 and 1 <= h.looks <= 4 and has_recovery < 2)
    (h.wrapped,) = at.take(f"{24 * has_recovery}s")
    h.signed = data[: at.tell()]
    h.mac, checksum = at.take("32s32s")
    need(checksum == sha256(h.signed + h.mac).digest())
    h.rest = at.read()
    return h


def confirmed(h, secret):
    need(hmac.digest(kdf(secret, h.enrolment, "record"), h.signed, "sha256") == h.mac, "tampered")
    return secret, h.enrolment


def pin_part(h, pin):
    stretched = b""
    if h.stretch and pin:
        salt, kib, passes, lanes = h.stretch
        argon2 = Argon2id(salt=salt, length=32, iterations=passes, lanes=lanes, memory_cost=kib)
        stretched = argon2.derive(utf8(pin))
    return bytes([len(stretched)]) + stretched


def question(h, pin):
    return kdf(pin_part(h, pin), h.enrolment, "guard question")


def login_seed(key, h):
    return kdf(*key, "guard login", h.latch)


def login_message(h, serial):
    return text("glancekey guard login") + h.guard + h.latch + struct.pack("<Q", serial)


def tpm_names(h):
    """Of the PIN index and of the answer's, once they are written."""

    def name(number, attributes, policy, size):
        area = struct.pack(">IHIH32sH", number, 0x000B, attributes, 32, policy, size)
        return b"\x00\x0b" + sha256(area).digest()

    number = 0x01800000 + 2 * (struct.unpack_from("<I", h.latch)[0] % 2**21)
    pin = name(number, 0x22040088, h.latch, 8)
    policy = sha256(sha256(bytes(32) + bytes.fromhex("00000151") + pin).digest()).digest()
    return pin, name(number + 1, 0x22080004, policy, 32)


def read_export(data):
    at = Bytes(data[:-32])
    need(at.take("4sH") == (b"GKEX", 1) and sha256(data[:-32]).digest() == data[-32:])

    def sized():
        return at.take(f"{at.take('I')[0]}s")[0]

    record, scheme = sized(), sized()
    secrets = [(at.text(), sized()) for _ in range(*at.take("I"))]
    need(not at.read() and [name for name, _ in secrets] == sorted(dict(secrets)))
    return record, scheme, {name.decode(): sealed for name, sealed in secrets}


def open_record(data, user, s, vector, pin=None, device_secret=b"", answer=b""):
    h = read_head(data, user)
    need(len(h.rest) == h.looks * (64 + 18 * h.lockers) and sha256(h.rest).digest() == h.digest)
    need((h.scheme, h.lockers) == (s.id, s.lockers))
    material, at = pin_part(h, pin) + answer + device_secret, Bytes(h.rest)
    looks = [at.take(f"32s32s{2 * h.lockers}s{16 * h.lockers}s") for _ in range(h.looks)]
    for i, choice in product(range(h.lockers), range(s.choices)):
        guess = message(s, i, symbols(s, h.instance, vector, i, choice), choice)
        for salt, commitment, checks, masks in looks:
            digest = hmac.digest(kdf(material, salt, "lockers", h.binding), guess, "sha256")
            if digest[30:] == checks[2 * i : 2 * i + 2]:
                secret = bytes(digest[k] ^ masks[16 * i + k] for k in range(16))
                if hmac.digest(salt, secret + bytes(16), "sha256") == commitment:
                    return confirmed(h, secret)
    raise Refused("no match")


def recover(data, user, code):
    h, digits = read_head(data, user), "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
    typed = "".join(filter(str.isalnum, code)).upper().translate(str.maketrans("ILO", "110"))
    check = "".join(digits[byte % 32] for byte in sha256(typed[:26].encode()).digest()[:2])
    need(typed[26:] == check, "no match")
    try:
        return confirmed(h, aes_key_unwrap(kdf(typed.encode(), h.enrolment, "recovery"), h.wrapped))
    except InvalidUnwrap:
        raise Refused("no match") from None


def derive(key, label, n):
    return kdf(*key, "derive", text(label) + struct.pack("<H", n), n)


def signing_seed(key, party):
    return kdf(*key, "sign", text(party))


def unseal(key, user, name, sealed):
    need(sealed[:1] == b"\x01" and len(sealed) >= 29)
    cipher = ChaCha20Poly1305(kdf(*key, "seal", text(user) + text(name)))
    try:
        return cipher.decrypt(sealed[1:13], sealed[13:], b"\x01")
    except InvalidTag:
        raise Refused("damaged") from None
