from rngtrace.libraries.profile import Profile

PROFILE = Profile(machinery=["copy"])
