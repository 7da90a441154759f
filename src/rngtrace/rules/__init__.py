"""A file for each code, which defines `RULE`. Files whose names start with an underscore hold what the rules share."""
