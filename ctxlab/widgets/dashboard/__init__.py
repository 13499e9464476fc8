"""A run at a glance, filled in while it goes."""

from ctxlab.widgets.dashboard.widget import Dashboard, dashboard

__all__ = ["Dashboard", "dashboard"]
