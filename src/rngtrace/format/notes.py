"""What the runs of a check tell it beside their trace. None of this is stored."""

from __future__ import annotations

from rngtrace.format.record import Word

# A write to standard output or error goes down the pipe as this mark, then a line `SIZE\tPROCESS\tTHREAD`, then the bytes.
WRITER_MARK = b"\0\x1erngtrace\x1e"
A_LIBRARY = "(a library)"  # stands for the main thread while it logs a message that is not the user's
ID_DIGITS = 6  # how much of each end of a random identifier is noted


class Note(Word):
    """The first item of each line in a run's file of notes, which is a JSON list."""

    NAME = "name"  # the random part of a temporary name, or a name that a tracker has made up
    UUID = "uuid"  # its first and its last digits
    TOKEN = "token"  # the first digits of a few bytes of OS entropy, which may or may not name something
    ADDRESS = "address"  # some places in the process's memory
    GAUGE = "gauge"  # the process, the function, and the numbers that it gave
    START = "start"  # a stopwatch that was started before the clocks were hooked, and the time of that
    ORDER = "order"  # digests of a set's members and of their hashes, and their order as positions in the sorted one
    REORDERED = "reordered"  # a set was given another order than it had in the first run; whether on the user's line
