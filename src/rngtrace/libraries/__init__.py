"""A folder for each library: `profile.py` says what is known of it, and `hooks.py`, if there is one, traces it."""
