"""Tests of a model's wiring that need no training and no data."""
