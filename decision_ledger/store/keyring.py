"""Everything that is derived from the ledger's one secret key."""

import hmac
import os
from base64 import urlsafe_b64encode
from typing import Literal

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

Purpose = Literal[
    "check", "api-key", "signing-key", "idempotency", "subject", "lease", "salt", "text", "sign-in", "csrf", "identity"
]

_NONCE_BYTES = 12


class Keyring:
    def __init__(self, secret: str) -> None:
        self._root = hmac.digest(b"decision-ledger", secret.encode(), "sha256")

    def _derive(self, purpose: Purpose, message: bytes) -> bytes:
        return hmac.digest(self._root, purpose.encode() + b"\0" + message, "sha256")

    def digest(self, purpose: Purpose, *parts: str) -> str:
        """A keyed hash of 192 bits. Only the last part may hold NUL."""
        return urlsafe_b64encode(self._derive(purpose, "\0".join(parts).encode())[:24]).decode()

    def named_hash(self, purpose: Purpose, *parts: str) -> str:
        """For an entry, where a hash starts with its scheme's name."""
        return "hmac-sha256-192:" + self.digest(purpose, *parts)

    def seal(self, purpose: Purpose, context: bytes, name: str, plain: bytes) -> bytes:
        """Encrypts under a key of the context's own, so that no key nears AES-GCM's limit on random nonces.

        The name is authenticated: a text that is moved to another row does not open.
        """
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._derive(purpose, context)).encrypt(nonce, plain, name.encode())

    def open(self, purpose: Purpose, context: bytes, name: str, sealed: bytes) -> bytes:
        cipher = AESGCM(self._derive(purpose, context))
        return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], name.encode())
