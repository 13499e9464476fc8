"""What is published follows from the published scores."""

import re

import pandas as pd
import pytest

import ctxlab as cl
from ctxlab.analysis.published import RESULTS, published_names
from ctxlab.plots.style import NotebookFigure
from findings import large_models, ledger
from findings.page import DOCS
from findings.redraw import PAGES, redrawn

PAGE = (DOCS / "findings.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_tables_are_those_of_the_scores(page, monkeypatch):
    monkeypatch.setattr(NotebookFigure, "savefig", lambda *_, **__: None)
    assert redrawn(page.read_text("utf-8")) == page.read_text("utf-8")


def test_the_findings_are_short():
    assert len(PAGE.split()) < 2500


def test_the_advice_and_the_readme_quote_only_intervals_that_the_tables_have():
    def intervals(text):
        return set(re.findall(r"([+-]?[\d.]+)(?:%|×| points)? (\[[^\]]*\d\])", text))

    headlines = (DOCS.parent / "README.md").read_text("utf-8").partition("## Findings")[2].partition("\n## ")[0]
    pages = "".join(page.read_text("utf-8") for page in PAGES)
    tables = "".join(re.findall(r"<!--[\w-]+-->.*?<!--end-->", pages, re.DOTALL))
    for quoted in (PAGE.partition("\n## ")[0], headlines):
        assert intervals(quoted)
        assert intervals(quoted) <= intervals(tables)


def test_the_ledger_is_that_of_its_trials():
    pd.testing.assert_frame_equal(cl.published_claims(), ledger.table(), check_dtype=False, rtol=1e-3)


def test_no_published_claim_was_stopped_before_its_end():
    assert not cl.published_claims()["why"].str.startswith("Not finished").any()


def test_the_scores_are_small_and_hold_no_text():
    assert sum(path.stat().st_size for path in RESULTS.iterdir()) < 5_000_000
    for name in published_names():
        words = cl.published(name).trials.select_dtypes(exclude=["number", "bool"])
        assert (words.nunique() <= 12).all(), name  # the names of arms and outcomes


def test_the_large_models_contrasts_are_those_of_their_files(data_dir):
    found = large_models.analysed(data_dir / "published-results")
    pd.testing.assert_frame_equal(found, pd.read_csv(large_models.FILE))
    assert found.set_index("level").loc["full", "value"] == pytest.approx((11 - 87) / 306, abs=1e-4)
