"""The attention explorer: a prompt's own text, shaded by where the model looked."""

from ctxlab.widgets.explorer.widget import Explorer, explorer

__all__ = ["Explorer", "explorer"]
