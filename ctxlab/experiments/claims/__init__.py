"""The claims ledger: each rule of thumb as a small experiment that can fail."""
