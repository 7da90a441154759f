"""The keeper: a small process that guards the user's files while a command reruns their program.

It hears of each change to a file just before it is made, saves what the change would destroy, and undoes it all when
the run has ended. The program works on its real files at their real paths, so it can't tell.

The keeper hears of changes in one of two ways. On Linux it watches system calls (`watcher`), which covers every
library and every child. Where that is not allowed, traced Pythons announce their changes (`tracing.writes`), and a
`survey` of the working folder finds the rest. Both ways feed one `journal`.

It is a process of its own so that it outlives a killed rngtrace, and can still end the run and put the files back.
"""

ORIGINALS_FOLDER = "originals"  # in the check's folder: what was saved of the files that could not be put back
UNFINISHED_FOLDER = "unfinished"  # and what a run had written when it was killed
