from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    untraced=True,
    caches=["~/.cupy", "$CUPY_CACHE_DIR"],
)
