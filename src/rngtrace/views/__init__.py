"""Render reports and traces. Nothing here decides anything."""
