from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    source_hooks={"builtins": "install"},
    reads_for_its_caller=["collections", "csv", "heapq", "json", "statistics"],
)
