"""Start tracing as the interpreter starts. The package's `.pth` file calls this when a variable asks for it."""

import os
import sys

from rngtrace.isolation.own_imports import own_imports

_started = False


def start() -> None:
    global _started
    if _started:  # `site` can run the line twice
        return
    _started = True
    script = sys.argv[0] if sys.argv else ""
    with own_imports(os.path.dirname(script) if os.path.isfile(script) else ""):
        try:
            _start()
        except Exception as error:
            try:
                os.write(2, f"rngtrace: this process is not traced: {error}\n".encode(errors="backslashreplace"))
            except OSError:
                pass


def _in_a_subinterpreter() -> bool:
    """The hooks edit types that all interpreters share, and the main one reports the blind spot."""
    import _thread

    if hasattr(_thread, "_is_main_interpreter"):
        return not _thread._is_main_interpreter()
    import ctypes

    return bool(ctypes.pythonapi.PyInterpreterState_Get() != ctypes.pythonapi.PyInterpreterState_Main())


def _start() -> None:
    if _in_a_subinterpreter():
        return
    from rngtrace import folders
    from rngtrace.format import CONTEXT_VARIABLE, RUN_VARIABLE
    from rngtrace.format.events import Level
    from rngtrace.inside.record.context import Context, configure, is_rngtrace, name_process

    # Reading a run must not make a newer one, and a resource tracker outlives the program.
    if is_rngtrace(sys.orig_argv) or "resource_tracker import main" in " ".join(sys.orig_argv):
        return
    if inherited := os.environ.get(CONTEXT_VARIABLE):
        context = Context.loads(inherited)
        if context.hidden_hash_seed and os.environ.get("PYTHONHASHSEED") == context.hidden_hash_seed:
            del os.environ["PYTHONHASHSEED"]
    else:
        context = configure()
        if shared := os.environ.get(RUN_VARIABLE):
            os.makedirs(shared, exist_ok=True)
            context.runs = [os.path.abspath(shared)]
        elif (parent := os.environ.get("RNGTRACE", "")) not in ("", "0"):
            context.runs = [folders.new_run_in(folders.DEFAULT_FOLDER if parent == "1" else parent)]
        else:  # only a seed is asked for
            context.runs, context.stores, context.level = [folders.until_exit()], False, Level.SEEDS
    name_process(context)

    from rngtrace.inside.tracing.session import session

    session.join(context, fresh=True)
