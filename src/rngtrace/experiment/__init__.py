"""Run programs under the tracer: once, twice, from a recording, or until the causes are proved."""
