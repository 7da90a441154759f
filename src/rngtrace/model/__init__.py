"""A stored run in memory, and what can be said of it alone. It imports no traced library."""
