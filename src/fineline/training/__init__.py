"""Training the networks. Needs the `torch` extra."""
