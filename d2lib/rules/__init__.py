"""The update rules. `d2lib.optim` gathers them all."""
