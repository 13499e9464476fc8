"""Which block did the answer depend on? One method to a file."""
