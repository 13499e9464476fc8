"""The docs name these programs, so they must outlive the modules that they import."""

import importlib
import pkgutil

import pytest

import benchmarks
from benchmarks.claim import distinct_tokens


@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_imports_and_says_what_it_measures(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_a_shared_prefix_is_counted_once():
    assert distinct_tokens([[1, 2, 3], [7], [1, 2, 4, 5], [1, 2, 3], [1]]) == 6
