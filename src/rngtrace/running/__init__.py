"""Run the user's program as a plan says, and undo what it wrote."""
