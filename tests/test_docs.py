import re
import runpy
from pathlib import Path

import pytest

from gaugewise.choices import MODEL_NAMES
from gaugewise.cli import main
from gaugewise.core.families import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    made = runpy.run_path(ROOT / "docs" / "make_api.py")["reference"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == made


def test_every_command_kernel_and_model_is_documented():
    commands = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert [name for name in main.commands if f"`{name} " not in commands] == []
    helps = " ".join(getattr(option, "help", "") or "" for option in main.commands["fit"].params)
    assert [name for name in (*FAMILIES, *MODEL_NAMES) if name not in helps] == []
