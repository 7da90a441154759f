"""Match two runs, find where they part, and tell causes from echoes. It holds no wording and no code names."""
