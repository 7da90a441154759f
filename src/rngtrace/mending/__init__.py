"""Propose edits that may mend a cause. Nothing here is sure of an edit: `steps/mend.py` tries each by running it."""
