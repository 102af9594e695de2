"""RFC 9497 in verifiable mode, with ristretto255-SHA512. Bad input raises ValueError."""

from collections.abc import Callable

from voprf import ristretto

INFO = b"glancekey guard"


def blind(question: bytes) -> tuple[bytes, Callable[[bytes, bytes], bytes]]:
    """What to send, and what makes the output of the reply and the server's public key."""
    client, blinded = ristretto.Client.blind(question)

    def finalize(evaluation: bytes, public_key: bytes) -> bytes:
        reply = ristretto.VerifiableOutput.deserialize(evaluation)
        return client.finalize(reply, ristretto.PublicKey.deserialize(public_key))

    return blinded.serialize(), finalize


def check(blinded: bytes) -> bytes:
    return ristretto.BlindedInput.deserialize(blinded).serialize()


def evaluate(seed: bytes, blinded: bytes, info: bytes = INFO) -> tuple[bytes, bytes]:
    """The evaluation with its proof, and the public key, under the key pair of this seed."""
    server = ristretto.Evaluator.from_seed(seed, info)
    evaluation = server.evaluate(ristretto.BlindedInput.deserialize(blinded))
    return evaluation.serialize(), server.public_key.serialize()
