"""Claude through the Messages API. Only `model`, `batch` and `failures` import the SDK, which is slow to load."""
