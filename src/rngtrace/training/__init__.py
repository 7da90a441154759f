"""Judge the ranks of one run against each other, and find what a resume has lost."""
