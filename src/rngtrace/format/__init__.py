"""The one place that spells out what is stored: events, the tail and the pins. docs/format.md describes it."""

FORMAT = 1
LEVELS = ("draws", "seeds")

# Variables that carry tracing into other processes.
CONTEXT_VARIABLE = "RNGTRACE_CONTEXT"
RUN_VARIABLE = "RNGTRACE_RUN"

COMMAND_FILE = "_command.jsonl"
