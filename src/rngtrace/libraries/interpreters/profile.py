from rngtrace.libraries.profile import Profile

# The module that makes subinterpreters has had two names.
PROFILE = Profile(hooks={"_xxsubinterpreters": "install", "_interpreters": "install"})
