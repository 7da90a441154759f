"""The one place that spells out what is stored: events, the tail and the pins. docs/format.md describes it."""

FORMAT = 3  # which is written; all earlier ones are read

# Variables that carry tracing into other processes.
CONTEXT_VARIABLE = "RNGTRACE_CONTEXT"
RUN_VARIABLE = "RNGTRACE_RUN"
RESULTS_VARIABLE = "RNGTRACE_RESULTS"
SKETCHES_VARIABLE = "RNGTRACE_SKETCHES"
SEED_VARIABLE = "RNGTRACE_SEED"

COMMAND_FILE = "_command.jsonl"
