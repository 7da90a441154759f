from rngtrace.libraries.profile import Profile

PROFILE = Profile(plain_imports={"PYTEST_ADDOPTS": "--assert=plain"})
