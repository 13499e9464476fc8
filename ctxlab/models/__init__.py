"""The models that a prompt can run on."""
