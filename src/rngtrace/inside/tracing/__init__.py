"""Switch tracing on and off, for a block or a whole process, and carry it into child processes."""
