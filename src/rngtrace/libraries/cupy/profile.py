from rngtrace.libraries.profile import Profile

PROFILE = Profile(untraced=True)
