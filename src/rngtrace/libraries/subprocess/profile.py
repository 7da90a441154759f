from rngtrace.libraries.profile import Profile

PROFILE = Profile(hooks={"subprocess": "install"})
