"""Exercises that check themselves. Each topic's module lists its own in `EXERCISES`."""
