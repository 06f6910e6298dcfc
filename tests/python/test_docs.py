"""The examples in the docs run, and show what they say."""

import doctest
from pathlib import Path

import multiway
import multiway.sklearn
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("module", [multiway, multiway.sklearn])
def test_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/python.md", "docs/special-cases.md", "docs/cleaning.md", "docs/large.md"],
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text(encoding="utf-8").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert tried and not failed
