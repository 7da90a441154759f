"""Read a file that a run has written as lines of text, so that two can be compared by what they hold."""
