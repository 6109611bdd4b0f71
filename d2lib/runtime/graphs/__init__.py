"""Running a network as one graph: when that is allowed, and how the graph is made."""
