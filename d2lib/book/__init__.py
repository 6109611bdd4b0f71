"""The book: execute the chapters, build the site, hand out and grade notebooks."""
