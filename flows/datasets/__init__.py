"""Flows on a whole data set as it is: `export`, `import_matrix`, `info`, `verify` and `open`.

It uses `graphs`, `job` and all below them.
"""

from ._export import export, import_matrix
from ._info import info
from ._open import open
from ._verify import verify

__all__ = ["export", "import_matrix", "info", "open", "verify"]
