from rngtrace.libraries.profile import Profile

PROFILE = Profile(objects=["polars"])
