"""Ways to decide what goes into the prompt."""
