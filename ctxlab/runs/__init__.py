"""Running, saving and summarising trials."""
