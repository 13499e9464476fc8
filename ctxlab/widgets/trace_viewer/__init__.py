"""Step through the calls of a trace."""

from ctxlab.widgets.trace_viewer.widget import TraceViewer, trace_viewer

__all__ = ["TraceViewer", "trace_viewer"]
