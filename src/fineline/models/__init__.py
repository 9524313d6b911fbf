"""The networks: their definitions, their weights, and the runtimes that run them."""
