"""Read the user's own code: its files, its notebooks, its syntax and its names."""
