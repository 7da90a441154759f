"""Sources besides generators: record what a line reads from one, hold it still, or make it vary."""
