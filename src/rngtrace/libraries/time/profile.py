from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    source_hooks={"time": "install", "datetime": "install_datetime", "logging": "install_logging"},
    reads_for_its_caller=["datetime", "_pydatetime", "timeit"],
    times_for_its_caller=["logging", "unittest"],
)
