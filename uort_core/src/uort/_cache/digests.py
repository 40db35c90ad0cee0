"""Fast digests, for cache keys and for noticing damage. They are no defence against an attacker."""

import json
from pathlib import Path

import xxhash


def of_value(*parts: object) -> str:
    """Return the digest of anything that JSON can hold."""
    return of_bytes(json.dumps(parts, sort_keys=True, default=str).encode())


def of_bytes(content: bytes) -> str:
    """Return the digest of some bytes."""
    return xxhash.xxh3_128_hexdigest(content)


def of_file(path: Path) -> str:
    """Return the digest of a file, read through a buffer that stays in the processor's cache."""
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(1 << 18))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(buffer):
            digest.update(buffer[:count])
    return digest.hexdigest()
