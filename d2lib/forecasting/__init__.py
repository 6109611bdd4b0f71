"""Forecasts of a series of numbers, as distributions: the model, its training and its scores."""
