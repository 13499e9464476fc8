"""Figures. Each takes a tidy DataFrame and an optional `ax`."""
