"""Measure how far apart two runs are, and tell rounding from a fault."""
