"""Sentence pairs for translation: their files, their split and their batches."""
