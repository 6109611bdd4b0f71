"""Training any Gluon network on (X, y) batches: `train` and its parts."""
