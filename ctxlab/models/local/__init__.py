"""An open-weights model on this machine, with attention and KV reuse in view."""
