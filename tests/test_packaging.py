import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {"workflow": "", "core": "core/", "analytic": "analytic/", "models": "models/"}


@pytest.mark.slow
def test_the_wheel_has_the_whole_tree_and_runs_outside_it(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"gaugewise/{prefix}{path.relative_to(source / folder).as_posix()}"
        for folder, prefix in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("gaugewise/")} == expected
        wheel.extractall(tmp_path / "site")

    code = (
        "import gaugewise as gw, sys; assert gw.__file__.startswith(sys.argv[1]);"
        "from gaugewise.analytic.contacts.parameters import shipped_parameters;"
        "print(len(gw.datasets.pard3()), type(shipped_parameters()).__name__)"
    )
    site = str(tmp_path / "site")
    environment = {**os.environ, "PYTHONPATH": site}
    printed = subprocess.check_output(
        [sys.executable, "-c", code, site], cwd=tmp_path, env=environment
    )
    assert printed.split() == [b"8000", b"Parameters"]
