"""The kinds of result, a file for each. A file defines `KIND`, and needs no mention anywhere else."""
