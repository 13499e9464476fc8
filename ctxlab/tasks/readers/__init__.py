"""One reader per format. `ctxlab.tasks.load.load` chooses among them."""
