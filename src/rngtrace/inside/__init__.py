"""What runs inside the traced program: switching tracing on, patching, and recording."""
