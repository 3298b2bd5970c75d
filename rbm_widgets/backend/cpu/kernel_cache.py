"""An on-disk cache of machine code. After any I/O error the kernel is compiled again."""

from __future__ import annotations

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

import platformdirs

#: The environment variable that overrides the cache directory.
DIRECTORY_VARIABLE = "RBM_WIDGETS_CACHE"
#: Entries are spread over 256 directories. One with more entries than this evicts its oldest.
MAX_DIRECTORY_ENTRIES = 32


def load_code(source: str) -> bytes | None:
    """The code for this source, or None if the entry is missing or corrupt."""
    with suppress(OSError):
        content = (path := _get_path(source)).read_bytes()
        if content[:32] == _compute_digest(path, content[32:]):
            return content[32:]
    return None


def store_code(source: str, code: bytes) -> None:
    path = _get_path(source)
    temporary = path.with_suffix(f".{secrets.token_hex(4)}")
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MAX_DIRECTORY_ENTRIES]:
            old.unlink()
        temporary.write_bytes(_compute_digest(path, code) + code)
        temporary.replace(path)


def _get_path(source: str) -> Path:
    name = hashlib.sha256(source.encode()).hexdigest()
    root = os.environ.get(DIRECTORY_VARIABLE) or platformdirs.user_cache_dir("rbm_widgets")
    return Path(root, "kernels", name[:2], name[2:])


def _compute_digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()
