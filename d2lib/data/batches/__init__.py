"""Dealing ids and examples into minibatches."""
