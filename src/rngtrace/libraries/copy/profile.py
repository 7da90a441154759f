from rngtrace.libraries.profile import Profile

PROFILE = Profile(hooks={"copy": "install"}, machinery=["copy"])
