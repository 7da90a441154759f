"""Compare results that are lines of text, less their noise. `noise.py` says how that is told from a result."""
