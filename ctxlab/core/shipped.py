"""Where the files that come with ctxlab are."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """`data` or `notebooks`: at the top of a checkout, and inside the package once installed from a wheel."""
    package = Path(__file__).parents[1]
    installed = package / "_shipped" / folder
    return installed if installed.is_dir() else package.parent / folder
