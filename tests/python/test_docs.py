"""The examples in the docs run, and show what they say."""

import doctest
import os
from pathlib import Path

import multiway
import multiway.sklearn
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("module", [multiway, multiway.sklearn, multiway._sparse])
def test_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize(
    "page", ["../README", "python", "special-cases", "cleaning", "large", "links", "bibliography"]
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_airline_routes(monkeypatch):
    folder = Path(os.environ.get("MULTIWAY_SHARED", ROOT.parent / "shared"), "data/openflights")
    if not folder.is_dir():
        assert "shared" not in os.environ.get("MULTIWAY_REQUIRE", ""), "shared is missing"
        pytest.skip("the real data are missing")
    monkeypatch.chdir(folder)
    run_examples("routes")


def run_examples(page):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert tried and not failed
