from rngtrace.libraries.profile import Profile

PROFILE = Profile(objects=["pandas"])
