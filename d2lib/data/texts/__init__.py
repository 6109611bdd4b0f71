"""Texts to learn from: books, lists, conversations and labelled texts."""
