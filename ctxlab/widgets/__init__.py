"""Notebook widgets. Each is plain JavaScript and CSS from `static/`, with no build step and nothing fetched."""
