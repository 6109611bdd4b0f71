"""Working with MXNet's engine: contexts, seeds, threads and quick operators."""
