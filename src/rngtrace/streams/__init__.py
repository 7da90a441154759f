"""Compare the random streams of runs, and tell causes from their echoes."""
