from rngtrace.libraries.profile import Profile

PROFILE = Profile(untraced=True, one_thread={"NUMBA_NUM_THREADS": "1"})
