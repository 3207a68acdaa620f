"""Every Python example in the README and the manual runs, and every link between them holds."""

import re
from pathlib import Path

import pytest

from memwell import Memory
from tests.support.models import ScriptedModel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Each example, padded so that a traceback gives its line in the page."""
    text = page.read_text()
    for found in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        yield "\n" * text.count("\n", 0, found.start(1)) + found[1]


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, empty_database, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMWELL_URL", empty_database)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example", "model": ScriptedModel(), "tools": []}
    try:
        for example in examples(page):
            exec(compile(example, str(page), "exec", dont_inherit=True), names)
    finally:
        for value in names.values():
            if isinstance(value, Memory):
                value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
