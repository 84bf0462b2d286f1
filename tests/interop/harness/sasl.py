"""The client's side of PLAIN and of SCRAM (RFC 5802), apart from how the tokens travel."""

import base64
import functools
import hashlib
import hmac
import secrets
from dataclasses import dataclass

HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
MECHANISMS = ("PLAIN", *HASHES)


@functools.cache
def salted(password: str, mechanism: str, salt: bytes, iterations: int) -> bytes:
    return hashlib.pbkdf2_hmac(HASHES[mechanism], password.encode(), salt, iterations)


@dataclass(frozen=True)
class Login:
    user: str
    password: str
    mechanism: str = "SCRAM-SHA-256"

    def opening(self) -> bytes:
        if self.mechanism == "PLAIN":
            return f"\0{self.user}\0{self.password}".encode()
        user = self.user.replace("=", "=3D").replace(",", "=2C")
        return f"n,,n={user},r={secrets.token_hex(16)}".encode()

    def proof(self, opening: bytes, challenge: bytes) -> tuple[bytes, bytes]:
        """SCRAM's second token, and the answer of a server that knows the credential."""
        fields = dict(each.split("=", 1) for each in challenge.decode().split(","))
        key = salted(self.password, self.mechanism, base64.b64decode(fields["s"]), int(fields["i"]))
        sign = functools.partial(hmac.digest, digest=HASHES[self.mechanism])
        unproven = f"c=biws,r={fields['r']}".encode()
        conversation = b",".join((opening.removeprefix(b"n,,"), challenge, unproven))

        client_key = sign(key, b"Client Key")
        signature = sign(hashlib.new(HASHES[self.mechanism], client_key).digest(), conversation)
        proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
        answer = sign(sign(key, b"Server Key"), conversation)
        return unproven + b",p=" + base64.b64encode(proof), b"v=" + base64.b64encode(answer)
