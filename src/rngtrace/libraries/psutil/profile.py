from rngtrace.libraries.profile import Profile

_OF_A_PROCESS = ("memory_info", "memory_full_info", "memory_percent", "cpu_percent", "cpu_times")
_OF_THE_MACHINE = ("virtual_memory", "swap_memory", "cpu_percent", "disk_usage")

PROFILE = Profile(
    bookkeeping={"psutil": "looking at processes"},
    gauges={"psutil": [*(f"Process.{name}" for name in _OF_A_PROCESS), *_OF_THE_MACHINE]},
)
