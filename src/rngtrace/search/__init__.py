"""Find the line at which a variation comes in, by running experiments."""
