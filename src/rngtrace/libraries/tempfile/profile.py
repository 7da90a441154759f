from rngtrace.libraries.profile import Profile

PROFILE = Profile(source_hooks={"tempfile": "install"}, bookkeeping={"tempfile": "temporary names"})
