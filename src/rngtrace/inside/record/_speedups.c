/* An optional shortcut for draws in tight loops. The Python wrapper in hooks/wrappers.py does the same job.
 *
 * A Hook stands in for a draw method. It hands every call to the Python wrapper until the wrapper delegates a
 * slot to it; from then on it logs that call site's draws itself. It decides nothing about what is recorded.
 *
 * The rest are quicker twins of the Python plumbing that each new generator goes through. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <stdint.h>
#include <structmember.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ENTRIES 64
#define KEPT_ARGUMENTS 4
#define MAX_DEPTH 200
#define STILL_OURS_NS 100000 /* too short for a program to close a high descriptor and open its way up to it */
#define NOT_DELEGATED (-2)
#define SKIP_GENERATOR (-1) /* nothing to log for this generator, whoever calls */
#define UNLOGGED 0 /* nothing to log for this call site */

#if defined(__GNUC__) && defined(__GLIBC__)
#define THREAD_LOCAL static _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL static _Thread_local
#endif

typedef struct {
    void *generator, *code; /* compared, never followed: `epoch` moves on before an address is reused */
    uint64_t epoch, thread;
    uint64_t chain; /* if the caller is a library's, its callers count too; otherwise 0 */
    int offset;
    uint32_t slot;
    /* The last arguments, if they were all immutable, and their digest. */
    Py_ssize_t count;
    PyObject *names, *arguments[KEPT_ARGUMENTS];
    uint16_t digest;
} Entry;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *original, *wrapper, *owner, *digest, *bound_type, *dict, *weak_references;
    int selects;
    Entry *sites;
    struct { void *generator; uint64_t epoch; } skipped[ENTRIES];
} Hook;

static uint64_t epoch = 1;
static Py_buffer log_memory;
static uint64_t *log_count;
static uint32_t *log_slots;
static uint16_t *log_digests;
static uint64_t log_capacity;
static unsigned long first_slot; /* earlier ones belong to files that have been closed */
static double next_tick;
static PyObject *log_slowly;
THREAD_LOCAL PyObject *drawing_from; /* a draw method that calls another is still one draw */
THREAD_LOCAL long long delegated = NOT_DELEGATED;
THREAD_LOCAL int delegated_by_user;

static int offset_of(PyFrameObject *frame) {
#if PY_VERSION_HEX >= 0x030B0000
    return PyFrame_GetLasti(frame);
#else
    return frame->f_lasti;
#endif
}

static uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9E3779B97F4A7C15u;
    return digest ^ digest >> 29;
}

/* A digest of the thread, and of the code and instruction of each of its frames from `first` outwards. Never 0. */
static uint64_t chain_digest(PyFrameObject *first) {
    uint64_t digest = mix(1, PyThreadState_GetID(PyThreadState_Get()));
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)first);
    for (int depth = 0; frame != NULL && depth < MAX_DEPTH; depth++) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        digest = mix(mix(digest, (uintptr_t)code), (uint64_t)offset_of(frame));
        Py_DECREF(code);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    PyErr_Clear(); /* with no memory for a frame, the chain ends there */
    return digest >> 4 | 1;
}

static int is_number(PyObject *value) {
    return PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value) || value == Py_None;
}

/* Whether a draw can take this argument without running the program's own code. */
static int is_plain(PyObject *value) {
    return is_number(value) || PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyRange_Check(value) ||
           PyUnicode_CheckExact(value) || strncmp(Py_TYPE(value)->tp_name, "numpy.", 6) == 0;
}

static int tick_is_due(void) {
    struct timespec now;
#ifdef CLOCK_REALTIME_COARSE
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
#else
    timespec_get(&now, TIME_UTC);
#endif
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec > next_tick;
}

static void keep_arguments(Entry *entry, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    for (Py_ssize_t i = 0; i < KEPT_ARGUMENTS; i++) {
        Py_XSETREF(entry->arguments[i], i < count ? Py_NewRef(arguments[i]) : NULL);
    }
    Py_XSETREF(entry->names, Py_XNewRef(names));
    entry->count = count;
}

/* Returns -1 with an exception set, which can only be one such as KeyboardInterrupt. */
static long digest_of(Hook *hook, Entry *entry, PyObject *const *arguments, Py_ssize_t count, PyObject *names,
                      PyObject *result) {
    int constant = !hook->selects && count <= KEPT_ARGUMENTS;
    int same = constant && entry->count == count && entry->names == names;
    for (Py_ssize_t i = 0; constant && i < count; i++) {
        constant = is_number(arguments[i]);
        same = same && entry->arguments[i] == arguments[i];
    }
    if (same) return entry->digest;
    PyObject *values = PyTuple_New(count);
    if (values == NULL) return -1;
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SET_ITEM(values, i, Py_NewRef(arguments[i]));
    PyObject *answer = PyObject_CallFunctionObjArgs(hook->digest, values, names ? names : Py_None, result, NULL);
    Py_DECREF(values);
    if (answer == NULL) return -1;
    long digest = PyLong_AsLong(answer);
    Py_DECREF(answer);
    if (constant && digest >= 0) {
        keep_arguments(entry, arguments, count, names);
        entry->digest = (uint16_t)digest;
    }
    return digest;
}

static int log_draw(uint32_t slot, uint16_t digest, uint64_t began) {
    if (began == epoch && log_count != NULL && *log_count < log_capacity && !tick_is_due()) {
        log_slots[*log_count] = slot;
        log_digests[*log_count] = digest;
        ++*log_count;
        return 0;
    }
    PyObject *done = PyObject_CallFunction(log_slowly, "II", (unsigned)slot, (unsigned)digest);
    Py_XDECREF(done);
    return done == NULL ? -1 : 0;
}

static PyObject *call_as_one_draw(PyObject *function, PyObject *const *args, size_t flags, PyObject *names) {
    PyObject *outer = drawing_from;
    drawing_from = args[0];
    PyObject *result = PyObject_Vectorcall(function, args, flags, names);
    drawing_from = outer;
    return result;
}

static size_t place_of(PyObject *generator) { return ((uintptr_t)generator * 2654435761u >> 20) % ENTRIES; }

static int is_skipped(Hook *hook, PyObject *generator) {
    return hook->skipped[place_of(generator)].generator == generator && hook->skipped[place_of(generator)].epoch == epoch;
}

static PyObject *hook_call(PyObject *self, PyObject *const *args, size_t flags, PyObject *names) {
    Hook *hook = (Hook *)self;
    Py_ssize_t count = PyVectorcall_NARGS(flags) - 1;
    if (count < 0 || args[0] == drawing_from) return PyObject_Vectorcall(hook->original, args, flags, names);
    if (names != NULL) count += PyTuple_GET_SIZE(names);
    int plain = (PyObject *)Py_TYPE(args[0]) == hook->owner;
    for (Py_ssize_t i = 1; plain && i <= count; i++) plain = is_plain(args[i]);
    if (!plain) return PyObject_Vectorcall(hook->wrapper, args, flags, names);

    if (is_skipped(hook, args[0])) return call_as_one_draw(hook->original, args, flags, names);
    size_t place = place_of(args[0]);
    PyFrameObject *frame = PyEval_GetFrame();
    if (frame == NULL) return PyObject_Vectorcall(hook->wrapper, args, flags, names);
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(code); /* the frame keeps it alive */
    int offset = offset_of(frame);
    uint64_t thread = PyThreadState_GetID(PyThreadState_Get()), began = epoch;
    size_t index = (place + (size_t)offset / 2 + ((uintptr_t)code >> 6) + thread) % ENTRIES;
    Entry *entry = hook->sites ? &hook->sites[index] : NULL;

    if (entry && entry->epoch == epoch && entry->generator == args[0] && entry->code == code &&
        entry->offset == offset && entry->thread == thread && (!entry->chain || entry->chain == chain_digest(frame))) {
        uint32_t slot = entry->slot;
        PyObject *result = call_as_one_draw(hook->original, args, flags, names);
        if (result == NULL || slot == UNLOGGED) return result;
        long digest = count ? digest_of(hook, entry, args + 1, count, names, result) : 0;
        if (digest < 0 || log_draw(slot, (uint16_t)digest, began) < 0) Py_CLEAR(result);
        return result;
    }

    delegated = NOT_DELEGATED;
    PyObject *result = call_as_one_draw(hook->wrapper, args, flags, names);
    long long slot = delegated;
    delegated = NOT_DELEGATED;
    if (result == NULL) return NULL;
    uint64_t chain = slot >= 0 && !delegated_by_user ? chain_digest(frame) : 0;
    if (slot == SKIP_GENERATOR) {
        hook->skipped[place].generator = args[0];
        hook->skipped[place].epoch = began;
    } else if (slot != NOT_DELEGATED && (hook->sites || (hook->sites = PyMem_Calloc(ENTRIES, sizeof(Entry))))) {
        entry = &hook->sites[index];
        entry->chain = chain;
        entry->generator = args[0];
        entry->code = code;
        entry->offset = offset;
        entry->thread = thread;
        entry->epoch = began;
        entry->slot = (uint32_t)slot;
    }
    return result;
}

/* Like `functools.partial(func, instance)`, but as quick to make as a bound method. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *func, *instance, *weak_references;
} Bound;

static PyObject *call_with_first(PyObject *function, PyObject *first, PyObject *const *args, size_t flags, PyObject *names) {
    if (flags & PY_VECTORCALL_ARGUMENTS_OFFSET) { /* the caller lends the place before the arguments */
        PyObject **all = (PyObject **)args - 1, *lent = all[0];
        all[0] = first;
        PyObject *result = PyObject_Vectorcall(function, all, (size_t)PyVectorcall_NARGS(flags) + 1, names);
        all[0] = lent;
        return result;
    }
    PyObject *method = PyMethod_New(function, first);
    PyObject *result = method ? PyObject_Vectorcall(method, args, flags, names) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *bound_call(PyObject *self, PyObject *const *args, size_t flags, PyObject *names) {
    return call_with_first(((Bound *)self)->func, ((Bound *)self)->instance, args, flags, names);
}

static PyObject *bind(PyTypeObject *type, PyObject *func, PyObject *instance) {
    Bound *bound = (Bound *)type->tp_alloc(type, 0);
    if (bound == NULL) return NULL;
    bound->vectorcall = bound_call;
    bound->func = Py_NewRef(func);
    bound->instance = Py_NewRef(instance);
    return (PyObject *)bound;
}

static PyObject *bound_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *func, *instance;
    return PyArg_UnpackTuple(args, "Bound", 2, 2, &func, &instance) ? bind(type, func, instance) : NULL;
}

static int bound_traverse(Bound *bound, visitproc visit, void *arg) {
    Py_VISIT(bound->func);
    Py_VISIT(bound->instance);
    return 0;
}

static void bound_dealloc(Bound *bound) {
    PyObject_GC_UnTrack(bound);
    if (bound->weak_references) PyObject_ClearWeakRefs((PyObject *)bound);
    Py_DECREF(bound->func);
    Py_DECREF(bound->instance);
    Py_TYPE(bound)->tp_free(bound);
}

static PyObject *bound_args(PyObject *self, void *unused) { return PyTuple_Pack(1, ((Bound *)self)->instance); }

static PyMemberDef bound_members[] = {{"func", T_OBJECT, offsetof(Bound, func), READONLY}, {NULL}};
static PyGetSetDef bound_getsets[] = {{"args", bound_args}, {NULL}};

static PyTypeObject BoundType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "rngtrace.inside.record._speedups.Bound",
    .tp_basicsize = sizeof(Bound),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = bound_new,
    .tp_dealloc = (destructor)bound_dealloc,
    .tp_traverse = (traverseproc)bound_traverse,
    .tp_vectorcall_offset = offsetof(Bound, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_weaklistoffset = offsetof(Bound, weak_references),
    .tp_members = bound_members,
    .tp_getset = bound_getsets,
};

static PyObject *hook_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *original, *wrapper, *owner, *digest, *bound_type;
    int selects;
    if (!PyArg_ParseTuple(args, "OOOOpO", &original, &wrapper, &owner, &digest, &selects, &bound_type)) return NULL;
    if (bound_type != Py_None && !(PyType_Check(bound_type) && PyType_IsSubtype((PyTypeObject *)bound_type, &BoundType))) {
        return PyErr_Format(PyExc_TypeError, "needs a subclass of Bound, or None");
    }
    Hook *hook = (Hook *)type->tp_alloc(type, 0);
    if (hook == NULL) return NULL;
    hook->vectorcall = hook_call;
    hook->original = Py_NewRef(original);
    hook->wrapper = Py_NewRef(wrapper);
    hook->owner = Py_NewRef(owner);
    hook->digest = Py_NewRef(digest);
    hook->bound_type = Py_NewRef(bound_type);
    hook->selects = selects;
    return (PyObject *)hook;
}

static void hook_dealloc(Hook *hook) {
    if (hook->weak_references) PyObject_ClearWeakRefs((PyObject *)hook);
    for (int i = 0; hook->sites && i < ENTRIES; i++) keep_arguments(&hook->sites[i], NULL, 0, NULL);
    PyMem_Free(hook->sites);
    Py_DECREF(hook->original);
    Py_DECREF(hook->wrapper);
    Py_DECREF(hook->owner);
    Py_DECREF(hook->digest);
    Py_DECREF(hook->bound_type);
    Py_XDECREF(hook->dict);
    Py_TYPE(hook)->tp_free(hook);
}

static PyObject *hook_bind(PyObject *self, PyObject *instance, PyObject *type) {
    PyObject *bound_type = ((Hook *)self)->bound_type;
    if (instance == NULL || instance == Py_None) return Py_NewRef(self);
    return bound_type == Py_None ? PyMethod_New(self, instance) : bind((PyTypeObject *)bound_type, self, instance);
}

static PyGetSetDef hook_getsets[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {NULL}};

static PyTypeObject HookType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "rngtrace.inside.record._speedups.Hook",
    .tp_basicsize = sizeof(Hook),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = hook_new,
    .tp_dealloc = (destructor)hook_dealloc,
    .tp_vectorcall_offset = offsetof(Hook, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = hook_bind,
    .tp_dictoffset = offsetof(Hook, dict),
    .tp_weaklistoffset = offsetof(Hook, weak_references),
    .tp_getset = hook_getsets,
};

/* `random.random` is a built-in method, and torch.compile treats it unlike other methods; so it stays one. */
static PyObject *random_hook;
static PyCFunction untraced_random;

static PyObject *call_random(PyObject *instance, PyObject *unused) {
    if (is_skipped((Hook *)random_hook, instance)) return untraced_random(instance, NULL);
    PyObject *hook = Py_NewRef(random_hook);
    PyObject *result = hook_call(hook, &instance, 1, NULL);
    Py_DECREF(hook);
    return result;
}

static PyMethodDef random_definition = {"random", call_random, METH_NOARGS, NULL};

static PyObject *bind_random(PyObject *module, PyObject *args) {
    PyObject *hook, *untraced;
    if (!PyArg_ParseTuple(args, "O!O!", &HookType, &hook, &PyCFunction_Type, &untraced)) return NULL;
    if (PyCFunction_GET_FLAGS(untraced) != METH_NOARGS) return PyErr_Format(PyExc_TypeError, "needs `random.random`");
    Py_XSETREF(random_hook, Py_NewRef(hook));
    untraced_random = PyCFunction_GET_FUNCTION(untraced);
    random_definition.ml_doc = ((PyCFunctionObject *)untraced)->m_ml->ml_doc;
    return PyCFunction_New(&random_definition, PyCFunction_GET_SELF(untraced));
}

/* hooks/internals.py makes this the entry point of a built-in function, and puts its wrapper in `redirects`. */
static PyObject *redirects;

static PyObject *call_redirected(PyObject *function, PyObject *const *args, size_t flags, PyObject *names) {
    PyMethodDef *definition = ((PyCFunctionObject *)function)->m_ml;
    PyObject *key = PyLong_FromVoidPtr(definition);
    PyObject *wrapper = key ? PyObject_GetItem(redirects, key) : NULL, *result;
    Py_XDECREF(key);
    if (wrapper == NULL) return NULL;
    if (definition->ml_flags & METH_CLASS) {
        result = call_with_first(wrapper, PyCFunction_GET_SELF(function), args, flags, names);
    } else {
        result = PyObject_Vectorcall(wrapper, args, flags, names);
    }
    Py_DECREF(wrapper);
    return result;
}

static PyObject *delegate(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "needs a slot, and whether the user's own code drew");
    long long number = PyLong_AsLongLong(args[0]);
    if (number == -1 && PyErr_Occurred()) return NULL;
    delegated = number;
    delegated_by_user = args[1] == Py_True;
    Py_RETURN_NONE;
}

static PyObject *chain_key(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyFrameObject *first = count && PyFrame_Check(args[0]) ? (PyFrameObject *)args[0] : PyEval_GetFrame();
    return PyLong_FromUnsignedLongLong(chain_digest(first));
}

static PyObject *moment(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(mix(chain_digest(PyEval_GetFrame()), epoch));
}

/* As `is_nested` in hooks/wrappers.py. Takes the wrappers' code by id, and the name of the relays. */
static PyObject *is_nested(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyDict_Check(args[0])) return PyErr_Format(PyExc_TypeError, "needs the wrappers and a name");
    PyFrameObject *frame = PyEval_GetFrame(), *caller = frame ? PyFrame_GetBack(frame) : NULL;
    if (caller == NULL) return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
    PyCodeObject *code = PyFrame_GetCode(caller);
    PyObject *id = PyLong_FromVoidPtr(code);
    int found = id == NULL ? -1 : PyDict_Contains(args[0], id);
    if (found == 0) found = PyObject_RichCompareBool(code->co_name, args[1], Py_EQ);
    Py_XDECREF(id);
    Py_DECREF(code);
    Py_DECREF(caller);
    return found < 0 ? NULL : PyBool_FromLong(found);
}

/* Takes the four numbers that a `TraceFile` shares, a function to write whatever this does not, and a line. */
static PyObject *write_to(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    struct { uint64_t descriptor, device, inode, written_at; } *file;
    if (count != 3 || !PyMemoryView_Check(args[0]) || PyMemoryView_GET_BUFFER(args[0])->len != sizeof *file ||
        !PyBytes_Check(args[2])) {
        return PyErr_Format(PyExc_TypeError, "needs a handle, a function and bytes");
    }
    file = PyMemoryView_GET_BUFFER(args[0])->buf;
    const char *bytes = PyBytes_AS_STRING(args[2]);
    Py_ssize_t length = PyBytes_GET_SIZE(args[2]), written = 0;
    if (file->descriptor) {
        struct timespec clock;
        struct stat status;
        Py_BEGIN_ALLOW_THREADS
        clock_gettime(CLOCK_MONOTONIC, &clock);
        uint64_t now = clock.tv_sec * (uint64_t)1000000000 + clock.tv_nsec;
        int descriptor = (int)file->descriptor;
        if (now - file->written_at < STILL_OURS_NS ||
            (fstat(descriptor, &status) == 0 && status.st_dev == file->device && status.st_ino == file->inode)) {
            written = write(descriptor, bytes, (size_t)length);
            file->written_at = written == length ? now : 0;
        }
        Py_END_ALLOW_THREADS
    }
    if (written == length) Py_RETURN_NONE;
    if (written < 0) written = 0; /* Python tries again, and says what is wrong */
    return PyObject_CallFunction(args[1], "y#", bytes + written, length - written);
}

static PyObject *name_on, *name_pid, *name_lock, *name_context, *name_log, *name_acquire, *name_release, *name_absorb;

/* Whether the recorder is on, in its own process, with no log to tell. Sets no exception. */
static int is_undisturbed(PyObject *recorder) {
    PyObject *on = PyObject_GetAttr(recorder, name_on), *pid = on ? PyObject_GetAttr(recorder, name_pid) : NULL;
    PyObject *context = pid ? PyObject_GetAttr(recorder, name_context) : NULL;
    PyObject *log = context ? PyObject_GetAttr(context, name_log) : NULL;
    int undisturbed = log == Py_None && on == Py_True && PyLong_AsLong(pid) == getpid();
    Py_XDECREF(on);
    Py_XDECREF(pid);
    Py_XDECREF(context);
    Py_XDECREF(log);
    PyErr_Clear();
    return undisturbed;
}

/* The usual case of `guarded` in record/recorder.py. Takes the recorder, a function, the same guarded, and arguments. */
static PyObject *call_guarded(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count < 3) return PyErr_Format(PyExc_TypeError, "needs the recorder and two functions");
    PyObject *lock = is_undisturbed(args[0]) ? PyObject_GetAttr(args[0], name_lock) : NULL;
    PyObject *acquired = lock ? PyObject_CallMethodOneArg(lock, name_acquire, Py_False) : NULL, *result = NULL;
    Py_XDECREF(acquired);
    if (acquired != Py_True) {
        Py_XDECREF(lock);
        PyErr_Clear();
        return PyObject_Vectorcall(args[2], args + 3, count - 3, NULL);
    }
    PyObject *kind, *error, *traceback;
    result = PyObject_Vectorcall(args[1], args + 3, count - 3, NULL);
    PyErr_Fetch(&kind, &error, &traceback);
    Py_XDECREF(PyObject_CallMethodNoArgs(lock, name_release));
    PyErr_Clear();
    Py_DECREF(lock);
    if (result != NULL) return result;
    PyErr_NormalizeException(&kind, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    if (PyErr_GivenExceptionMatches(kind, PyExc_RecursionError)) { /* there is no room to call Python, either */
        result = PyObject_SetAttrString(args[0], "ran_out_of_stack", Py_True) < 0 ? NULL : Py_NewRef(Py_None);
    } else {
        result = PyObject_CallMethodOneArg(args[0], name_absorb, error);
    }
    Py_DECREF(kind);
    Py_DECREF(error);
    Py_XDECREF(traceback);
    return result;
}

static PyObject *append(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || log_slowly == NULL) return PyErr_Format(PyExc_TypeError, "needs a log, a slot and a digest");
    unsigned long slot = PyLong_AsUnsignedLong(args[0]), digest = PyLong_AsUnsignedLongMask(args[1]);
    if (PyErr_Occurred() || log_draw((uint32_t)slot, (uint16_t)digest, slot < first_slot ? 0 : epoch) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *forget(PyObject *module, PyObject *unused) {
    epoch++;
    Py_RETURN_NONE;
}

static PyObject *set_next_tick(PyObject *module, PyObject *time) {
    next_tick = PyFloat_AsDouble(time);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *use_log(PyObject *module, PyObject *args) {
    PyObject *memory, *fallback;
    Py_ssize_t count_at, slots_at, capacity;
    if (!PyArg_ParseTuple(args, "OnnnkO", &memory, &count_at, &slots_at, &capacity, &first_slot, &fallback)) return NULL;
    epoch++;
    Py_XSETREF(log_slowly, Py_NewRef(fallback));
    if (log_count != NULL) {
        log_count = NULL;
        PyBuffer_Release(&log_memory);
    }
    if (memory == Py_None) Py_RETURN_NONE;
    if (PyObject_GetBuffer(memory, &log_memory, PyBUF_WRITABLE) < 0) return NULL;
    if (count_at < 0 || capacity < 0 || count_at + 8 > slots_at || slots_at + 6 * capacity > log_memory.len) {
        PyBuffer_Release(&log_memory);
        return PyErr_Format(PyExc_ValueError, "the log does not fit its memory");
    }
    log_count = (uint64_t *)((char *)log_memory.buf + count_at);
    log_slots = (uint32_t *)((char *)log_memory.buf + slots_at);
    log_digests = (uint16_t *)(log_slots + (log_memory.len - slots_at) / 6);  /* a block may end before the tail is full */
    log_capacity = (uint64_t)capacity;
    Py_RETURN_NONE;
}

/* Counts a block's slot ids, which would otherwise cost more than logging them did. */
static PyObject *count_slots(PyObject *module, PyObject *slots) {
    Py_buffer view;
    if (PyObject_GetBuffer(slots, &view, PyBUF_SIMPLE) < 0) return NULL;
    struct { uint32_t slot; long count; } pending[ENTRIES] = {{0}};
    const uint32_t *ids = view.buf;
    Py_ssize_t length = view.len / 4;
    PyObject *counts = PyDict_New();
    for (Py_ssize_t i = 0; counts != NULL && i < length + ENTRIES; i++) {
        size_t place = i < length ? ids[i] % ENTRIES : (size_t)(i - length);
        if (pending[place].count && (i >= length || pending[place].slot != ids[i])) {
            PyObject *key = PyLong_FromUnsignedLong(pending[place].slot);
            PyObject *earlier = key ? PyDict_GetItem(counts, key) : NULL;
            PyObject *total = key ? PyLong_FromLong(pending[place].count + (earlier ? PyLong_AsLong(earlier) : 0)) : NULL;
            if (total == NULL || PyDict_SetItem(counts, key, total) < 0) Py_CLEAR(counts);
            Py_XDECREF(key);
            Py_XDECREF(total);
            pending[place].count = 0;
        }
        if (i < length) {
            pending[place].slot = ids[i];
            pending[place].count++;
        }
    }
    PyBuffer_Release(&view);
    return counts;
}

static PyMethodDef functions[] = {
    {"bind_random", bind_random, METH_VARARGS, NULL},
    {"delegate", (PyCFunction)(void (*)(void))delegate, METH_FASTCALL, NULL},
    {"chain_key", (PyCFunction)(void (*)(void))chain_key, METH_FASTCALL, NULL},
    {"call_guarded", (PyCFunction)(void (*)(void))call_guarded, METH_FASTCALL, NULL},
    {"moment", moment, METH_NOARGS, NULL},
    {"is_nested", (PyCFunction)(void (*)(void))is_nested, METH_FASTCALL, NULL},
    {"write_to", (PyCFunction)(void (*)(void))write_to, METH_FASTCALL, NULL},
    {"append", (PyCFunction)(void (*)(void))append, METH_FASTCALL, NULL},
    {"forget", forget, METH_NOARGS, NULL},
    {"set_next_tick", set_next_tick, METH_O, NULL},
    {"use_log", use_log, METH_VARARGS, NULL},
    {"count_slots", count_slots, METH_O, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_speedups", NULL, -1, functions};

PyMODINIT_FUNC PyInit__speedups(void) {
    if (!(redirects || (redirects = PyDict_New()))) return NULL;
#define NAME(word) (name_##word = PyUnicode_InternFromString(#word))
    if (!(NAME(on) && NAME(pid) && NAME(lock) && NAME(context) && NAME(log) && NAME(acquire) && NAME(release) &&
          NAME(absorb))) {
        return NULL;
    }
    PyObject *module = PyModule_Create(&definition);
    PyObject *address = module ? PyLong_FromVoidPtr((void *)call_redirected) : NULL;
    if (address == NULL || PyModule_AddType(module, &HookType) < 0 || PyModule_AddType(module, &BoundType) < 0 ||
        PyModule_AddObjectRef(module, "redirects", redirects) < 0 ||
        PyModule_AddObjectRef(module, "call_redirected", address) < 0) {
        Py_CLEAR(module);
    }
    Py_XDECREF(address);
    return module;
}
