"""Say what a run's results are, and where those of two runs first differ."""
