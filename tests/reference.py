"""The lockers of docs/format.md in plain Python, for the C kernels to agree with."""

import hmac
import itertools
import struct


def message(index, symbols, alphabet):
    bits = (alphabet - 1).bit_length()
    words = [index] + [0] * 7
    for position, symbol in enumerate(symbols):
        word, place = divmod(position, 32 // bits)
        words[1 + word] |= int(symbol) << place * bits
    return struct.pack(">8I", *words)


def lock(subsets, chosen, symbols, alphabet, key, salt, secret):
    """The lockers and the commitment."""
    checks, masks = b"", b""
    for index, (subset, choice) in enumerate(zip(subsets, map(int, chosen), strict=True)):
        first_word = index + (choice << 24)
        digest = hmac.digest(key, message(first_word, symbols[subset + choice], alphabet), "sha256")
        checks += digest[30:]
        masks += bytes(a ^ b for a, b in zip(digest, secret, strict=False))
    return checks + masks, hmac.digest(salt, secret + bytes(16), "sha256")


def candidates(subsets, costs):
    """Every (cost, locker, symbols), by brute force."""
    for index, subset in enumerate(subsets):
        for symbols in itertools.product(range(costs.shape[1]), repeat=len(subset)):
            yield int(costs[subset, symbols].sum()), index, symbols
