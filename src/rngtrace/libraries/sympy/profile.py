from rngtrace.libraries.profile import Profile

PROFILE = Profile(bookkeeping={"sympy.core": "sympy's dummy names and order of checks"})
