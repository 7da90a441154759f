"""Findings and reports as plain data, and their renderers. Nothing here decides anything."""
