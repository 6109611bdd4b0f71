"""Time series: a table's rows in order, at even steps of time."""
