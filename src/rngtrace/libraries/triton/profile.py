from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    source_hooks={"triton.runtime.jit": "install"},
    machinery=["triton"],
    kernel_remedies={
        "Triton": "in place of atomics, have each block write its own part, and add the parts up in a second pass"
    },
)
