"""The kinds of noise, as a report names them."""

from rngtrace.format.record import Word


class NoiseKind(Word):
    IDENTIFIERS = "identifiers"
    TEMPORARY_PATHS = "temporary paths"
    ADDRESSES = "addresses"
    DATES = "dates"
    RATES = "rates"
    TIMINGS = "timings"
    MEMORY_USE = "memory use"
    PADDING = "padding"
    SETS = "the order inside a printed set"
    ORDER = "the order of lines"
    TIMED_LINES = "lines that come by the clock"
