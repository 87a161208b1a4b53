"""The commands come from the source of the modules, and from no other file beside them."""

import shutil
from pathlib import Path

from outcore.flows.spec import _catalog, commands


def test_files_that_editors_and_archives_leave_are_passed_over(tmp_path, monkeypatch):
    expected = list(commands())
    copy = shutil.copytree(
        Path(_catalog.__file__).parents[1],
        tmp_path / ".venv" / "flows",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (copy / ".#_flow.py").symlink_to("nowhere")  # Emacs's lock
    (copy / "._flow.py").write_bytes(b"\x00\x05\x16\x07\xff")  # macOS's attributes
    (copy / ".ipynb_checkpoints").mkdir()
    for name in (".ipynb_checkpoints/_flow.py", "_flow (copy).py"):
        (copy / name).write_text('\n@flow("an old draft")\ndef draft(data) -> None: ...\n')
    monkeypatch.setattr(_catalog, "__file__", str(copy / "spec" / "_catalog.py"))
    assert list(commands.__wrapped__()) == expected
