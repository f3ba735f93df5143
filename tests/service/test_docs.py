"""The examples in the README and under docs/ run, and print what the pages say."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[page.name for page in found])


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    monkeypatch.chdir(tmp_path)


@pages_with("pycon")
def test_python_examples(page, checkout):
    text = "\n".join(blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert outcome.attempted
    assert not outcome.failed


@pages_with("console")
def test_shell_examples(page, checkout, api):
    """A page's commands run in one shell. What is shown must come out in order; ... is a gap."""
    text = "".join(blocks(page, "console")).replace("\\\n", " ")
    lines = text.replace("http://127.0.0.1:8000", str(api.base_url).rstrip("/")).splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=os.environ | {"PATH": path, "NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rest = " ".join(done.stdout.split())
    for shown in (line for line in lines if not line.startswith("$ ")):
        for piece in shown.split("..."):
            if piece := " ".join(piece.split()):
                assert piece in rest
                rest = rest.partition(piece)[2]


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
