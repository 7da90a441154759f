from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    hooks={"os": "install"},
    source_hooks={"os": "install", "uuid": "install_uuid"},
    reads_for_its_caller=["os", "glob", "pathlib", "uuid", "secrets"],
    gauges={
        "os": ["times", "getloadavg"],
        "shutil": ["disk_usage"],
        "resource": ["getrusage"],
        "tracemalloc": ["get_traced_memory"],
    },
)
