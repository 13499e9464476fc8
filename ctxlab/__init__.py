"""Context engineering, measured."""
