"""The record of a job's finished work, kept in `OUT.partial` so that the job can resume."""

import hashlib
import io
import json
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastcrc.crc32 import iscsi as crc32c

from ..chunked._files import names_in, replacing
from ..chunked._store import FORMAT_VERSION

_PLAIN = {
    "builtins": {"complex", "range", "slice"},
    "collections": {"Counter"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "pathlib": {"PosixPath", "WindowsPath"},
    "pathlib._local": {"PosixPath", "WindowsPath"},
    "pyarrow.lib": {"type_for_alias", "schema", "field", "timestamp", "dictionary"}
    | {f"decimal{bits}" for bits in (32, 64, 128, 256)},
}


def fingerprint(*parts: Any) -> str:
    """A digest of all that decides a job's result."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, parts], sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    """Named entries, each a file that appears whole. Any worker may add one."""

    folder: Path

    def put(self, name: str, content: Any) -> None:
        pickled = pickle.dumps(content, 5)
        with replacing(self.folder / name) as draft:
            draft.write_bytes(pickled + crc32c(pickled).to_bytes(4, "little"))

    def get(self, name: str, default: Any = None) -> Any:
        """An entry, unless it is absent, cut short by a power failure, or another version's."""
        try:
            stored = (self.folder / name).read_bytes()
        except FileNotFoundError:
            return default
        if len(stored) <= 4 or stored[-4:] != crc32c(stored[:-4]).to_bytes(4, "little"):
            return default
        try:
            return _Descriptions(io.BytesIO(stored)).load()
        except (pickle.UnpicklingError, ImportError, AttributeError, TypeError):
            return default

    def names(self, prefix: str) -> list[str]:
        return [name for name in names_in(self.folder) if name.startswith(prefix)]

    def entries(self, prefix: str) -> Iterator[Any]:
        return (entry for entry in map(self.get, self.names(prefix)) if entry is not None)


class _Descriptions(pickle.Unpickler):
    """Loads plain values and our own classes, and no function that a file might name."""

    def find_class(self, module: str, name: str, /) -> Any:
        if name in _PLAIN.get(module, ()):
            return super().find_class(module, name)
        if module.startswith("outcore.") and "__main__" not in module and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"a record may not name {module}.{name}")
