"""The trials of the built-in claims. `ledger.py` says what is measured on them."""
