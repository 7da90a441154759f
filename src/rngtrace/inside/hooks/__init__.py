"""How to hook a library: patching, the shared wrappers, and the installer. What to hook is in `libraries`."""
