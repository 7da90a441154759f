"""The steps that commands are made of, a file for each. `commands.py` lists those of each command."""
