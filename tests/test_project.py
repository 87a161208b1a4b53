import ast
import re
import shutil
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [ROOT / name for name in ("chunked", "clusters", "flows")]


def test_every_package_is_listed():
    found = {file.parent for layer in LAYERS for file in layer.rglob("*.py")}
    found.remove(ROOT / "clusters" / "recipes")
    names = {".".join(["outcore", *folder.relative_to(ROOT).parts]) for folder in found}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert names == set(project["tool"]["setuptools"]["packages"])


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for file in (file for layer in LAYERS for file in layer.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(file.relative_to(ROOT)))
    assert "Executor" in homes
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_a_possessive_repeat_has_an_atomic_group():
    """Early releases of Python 3.11, such as Debian 12's, go wrong after any other group fails."""
    files = (file for layer in LAYERS for file in layer.rglob("*.py"))
    lines = (line for file in files for line in file.read_text().splitlines())
    repeats = [line for line in lines if re.search(r"\)[*+?]\+", line)]
    assert repeats and [line for line in repeats if "(?:" in line or "(?>" not in line] == []


OTHER_TYPES = {
    "RAW": "long long",
    "REAL": "double",
    "WORD": "unsigned char",
    "PAIRS": "0",
    "WEIGHT": "float",
    "FIXED": "1",
}


def compilations():
    """Each file as it is, and again with other values for the macros that it uses."""
    for file in (file for layer in LAYERS for file in sorted(layer.rglob("*.cu"))):
        text, name = file.read_text(), f"{file.parent.name}/{file.name}"
        for header in re.findall(r'#include "(.*)"', text):
            text += (file.parent / header).read_text()
        yield pytest.param(file, [], id=name)
        if used := [f"-D{macro}={value}" for macro, value in OTHER_TYPES.items() if macro in text]:
            yield pytest.param(file, used, id=f"{name}-other types")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize(("file", "macros"), list(compilations()))
def test_kernels_compile(file, macros, tmp_path):
    command = ["nvcc", "-arch=sm_75", "-cubin", "-Werror", "all-warnings", "-o", tmp_path / "k"]
    compiled = subprocess.run([*command, *macros, file], capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
