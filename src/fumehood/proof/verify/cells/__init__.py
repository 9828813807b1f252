"""`verify` for a back end that has cells alone. Its probes are Python that Monty can run too."""
