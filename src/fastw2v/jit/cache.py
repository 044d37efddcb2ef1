"""The disk cache of compiled code, for the CPU and the GPU.

An entry's checksum covers the package's source, so any edit or upgrade invalidates it. There is
one file per function and key, so concurrent processes do not conflict.
"""

import functools
import hashlib
import importlib.util
import logging
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite

from fastw2v.io.atomic import write_atomically
from fastw2v.system.resources import get_cache_directory

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parent.parent


def load_cached_code(name: str, key: Any) -> Any:
    """Return what was stored for the function `name` and `repr(key)`, or None."""
    with suppress(OSError):
        stored = _get_path(name, key).read_bytes()
        checksum, payload = stored[:32], stored[32:]
        if checksum == _compute_checksum(payload):
            return pickle.loads(payload)
    _log_once("compiling for this processor; later runs skip this")
    return None


def store_cached_code(name: str, key: Any, code: Any) -> None:
    payload = pickle.dumps(code)
    try:
        path = _get_path(name, key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(path) as stream:
            stream.write(_compute_checksum(payload) + payload)
    except OSError as error:
        log.debug("cannot cache compiled code: %s", error)
        _log_once("cannot cache compiled code; set FASTW2V_CACHE to a writable directory")


def _hash_sources() -> bytes:
    digest = hashlib.sha256(f"{llvmlite.__version__} {sys.version}".encode())
    # Importing Numba, or even `importlib.metadata`, would take longer than loading every kernel.
    numba_spec: Any = importlib.util.find_spec("numba")
    digest.update(Path(numba_spec.origin).with_name("_version.py").read_bytes())
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


_SOURCE_HASH = _hash_sources()  # at import, so that it matches the loaded code


def _compute_checksum(payload: bytes) -> bytes:
    return hashlib.sha256(_SOURCE_HASH + payload).digest()


def _get_path(name: str, key: Any) -> Path:
    digest = hashlib.sha256(repr((_PACKAGE, key)).encode()).hexdigest()
    return get_cache_directory() / f"{name}-{digest[:20]}"


@functools.cache
def _log_once(message: str) -> None:
    log.info(message)
