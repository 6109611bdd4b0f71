"""Gradients as a tool: to check, to explain, to attack and to estimate. One topic a module."""
