"""Build the optional C shortcut. Without a compiler the package installs all the same, in pure Python."""

import os
import shlex
import subprocess
import sysconfig
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULE = "rngtrace/inside/record/_speedups"


class SpeedupsHook(BuildHookInterface):
    def initialize(self, version, build_data):
        linker = shlex.split(sysconfig.get_config_var("LDSHARED") or "")
        if not linker or sysconfig.get_config_var("Py_GIL_DISABLED") or os.environ.get("RNGTRACE_PURE_PYTHON"):
            return
        name = MODULE + sysconfig.get_config_var("EXT_SUFFIX")
        self.scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        target = os.path.join(self.root, "src", name) if editable else os.path.join(self.scratch.name, "speedups")
        compiler = shlex.split(os.environ.get("CC") or linker[0])
        source = os.path.join(self.root, "src", f"{MODULE}.c")
        options = [word for word in linker[1:] if "rpath" not in word]
        command = [*compiler, *options, "-O2", "-fPIC", f"-I{sysconfig.get_path('include')}", source, "-o", target]
        try:
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            self.app.display_warning("rngtrace: no working C compiler, so tight loops of draws will be slower")
            return
        if not editable:
            build_data["force_include"][target] = name
            build_data.update(pure_python=False, infer_tag=True)
