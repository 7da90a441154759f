"""One file for each kind of edit. Each has `MENDERS`, which yield their proposals with the likeliest first."""
