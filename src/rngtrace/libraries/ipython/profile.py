from rngtrace.libraries.profile import Profile

_KERNEL = (
    "IPython",
    "ipykernel",
    "jupyter_client",
    "jupyter_core",
    "nbclient",
    "nbformat",
    "tornado",
    "traitlets",
    "zmq",
)

# With the Jupyter kernel around it.
PROFILE = Profile(
    hooks={"IPython.core.compilerop": "install"},
    bookkeeping=dict.fromkeys(_KERNEL, "the kernel's own work, such as its start-up tip"),
    caches=["~/.ipython", "$IPYTHONDIR", "~/.local/share/jupyter/runtime", "~/Library/Jupyter/runtime"],
)
