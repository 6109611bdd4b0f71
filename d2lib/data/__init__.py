"""Reading files, vocabularies, batching and the named data sets."""
