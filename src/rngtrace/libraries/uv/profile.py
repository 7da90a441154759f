from rngtrace.libraries.profile import Launcher, Profile, Role

# With a cold cache, `uv run` first starts the interpreter to ask it about itself.
_PROBE = Role("probe", serves=True)

PROFILE = Profile(
    launchers=[Launcher(("python",), "get_interpreter_info", "uv-probe", _PROBE)],
    roles=[_PROBE],
    caches=["$UV_CACHE_DIR", "~/.local/share/uv"],
)
