// The native twin of the Python kernel in kernels.py, which `rngtrace build-speedups` compiles.
//
// It decides nothing about what is recorded: it tells Python of a draw before and after it. It saves the trip back
// from Python into the dispatcher, and a whole trip for each op that another calls, as `multinomial` does
// `exponential_`. Once Python says that a draw is routine, the same call from the same chain is logged from here.
#include <ATen/core/Generator.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/CPUGeneratorImpl.h>
#include <pybind11/pybind11.h>
#include <torch/library.h>

#include <array>
#include <atomic>
#include <optional>

namespace py = pybind11;

namespace torch::jit {
// Its header would triple the time of the build.
__attribute__((visibility("default"))) py::object toPyObject(c10::IValue value);
}

namespace {

constexpr c10::DispatchKeySet kBelow(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);

torch::Library* registry = nullptr;  // never freed at exit, when torch's dispatcher may be gone
std::atomic<uintptr_t> skipped_generator{0};
thread_local bool drawing = false;

// Python keeps these alive.
struct Callbacks {
  py::handle before, after;
  bool skippable;
};

// From the C shortcut, if that is built: a digest of the call chain that changes with any seeding, and the draw log.
py::handle moment, append;

struct Routine {
  uint64_t key = 0;
  uint32_t slot;  // 0 if the draw is not logged
  uint16_t digest;
};
std::array<Routine, 256> routines;  // under the GIL

// An object of Python's that is kept while the op runs without the GIL.
struct Kept {
  py::object object;
  ~Kept() noexcept(false) {  // a daemon thread that asks for the GIL during shutdown is unwound
    if (object) {
      PyObject* left = object.release().ptr();
      py::gil_scoped_acquire gil;
      Py_DECREF(left);
    }
  }
};

struct Drawing {
  Drawing() { drawing = true; }
  ~Drawing() { drawing = false; }
};

bool is_skipped(c10::ArrayRef<c10::IValue> values) {
  const uintptr_t skipped = skipped_generator.load(std::memory_order_relaxed);
  if (!skipped) return false;
  const void* generator = at::detail::getDefaultCPUGenerator().unsafeGetGeneratorImpl();
  for (const auto& value : values) {
    if (value.isTensor() && value.toTensor().defined() && !value.toTensor().is_cpu()) return false;
    if (value.isGenerator()) generator = value.toGenerator().unsafeGetGeneratorImpl();
  }
  return reinterpret_cast<uintptr_t>(generator) == skipped;
}

// As torch hands them to a Python kernel, since they are digested: defaults are left out where they can be.
std::pair<py::tuple, py::dict> python_arguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values) {
  const auto& declared = schema.arguments();
  py::dict kwargs;
  size_t positional = 0;
  for (size_t i = 0; i < values.size(); i++) {
    if (declared[i].default_value() && *declared[i].default_value() == values[i]) continue;
    if (declared[i].kwarg_only()) {
      kwargs[declared[i].name().c_str()] = torch::jit::toPyObject(values[i]);
    } else {
      positional = i + 1;
    }
  }
  py::tuple args(positional);
  for (size_t i = 0; i < positional; i++) args[i] = torch::jit::toPyObject(values[i]);
  return {std::move(args), std::move(kwargs)};
}

// Stands for all that Python would look at. 0 for any but a plain draw from the CPU's global generator.
uint64_t key_of(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values) {
  if (!moment) return 0;
  uint64_t key = moment().cast<uint64_t>();
  const auto mix = [&key](uint64_t word) {
    key = (key ^ word) * 0x9E3779B97F4A7C15u;
    key ^= key >> 29;
  };
  mix(reinterpret_cast<uintptr_t>(&op.schema()));
  for (const auto& value : values) {
    if (value.isTensor()) {
      const at::Tensor& tensor = value.toTensor();
      if (!tensor.defined() || !tensor.is_cpu() || tensor.is_nested()) return 0;
      if (tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) return 0;
      for (const int64_t size : tensor.sizes()) mix(size);
      mix(tensor.dim());
    } else if (value.isDouble()) {
      mix(std::hash<double>()(value.toDouble()));
    } else if (value.isInt() || value.isBool()) {
      mix(value.isInt() ? value.toInt() : value.toBool());
    } else if (value.isNone()) {
      mix(UINT64_MAX);
    } else {
      return 0;
    }
  }
  return key;
}

// A draw's digest follows from its arguments, except that `multinomial`'s is of its picks. One pick is its own digest.
std::optional<uint16_t> digest_of(const c10::OperatorHandle& op, const c10::Stack& stack, uint16_t of_arguments) {
  if (op.schema().name() != "aten::multinomial") return of_arguments;
  const at::Tensor& picks = stack.back().toTensor();
  if (picks.numel() != 1 || !picks.has_storage()) return std::nullopt;
  return static_cast<uint16_t>(*picks.const_data_ptr<int64_t>());
}

void draw(Callbacks python, const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  if (drawing) return op.redispatchBoxed(keys & kBelow, stack);
  Kept begun;
  Routine routine;
  uint64_t key = 0;
  const auto values = torch::jit::last(*stack, op.schema().arguments().size());
  if (!(python.skippable && is_skipped(values))) {
    py::gil_scoped_acquire gil;
    key = key_of(op, values);
    if (key && routines[key % routines.size()].key == key) {
      routine = routines[key % routines.size()];
    } else {
      auto [args, kwargs] = python_arguments(op.schema(), values);
      if (py::object answer = python.before(args, kwargs); !answer.is_none()) begun.object = std::move(answer);
    }
  }
  {
    Drawing inside;
    op.redispatchBoxed(keys & kBelow, stack);
  }
  if (routine.key && routine.slot) {
    py::gil_scoped_acquire gil;
    append(routine.slot, digest_of(op, *stack, routine.digest).value_or(0));
  } else if (begun.object) {
    py::gil_scoped_acquire gil;
    py::object answer = std::move(begun.object);
    answer = python.after(answer, op.schema().returns().size() == 1 ? torch::jit::toPyObject(stack->back()) : py::none());
    if (key && !answer.is_none() && digest_of(op, *stack, 0)) {
      const auto [slot, digest] = answer.cast<std::pair<uint32_t, uint16_t>>();
      routines[key % routines.size()] = {key, slot, digest};
    }
  }
}

struct Kernel : c10::OperatorKernel {
  Callbacks python;
  explicit Kernel(Callbacks given) : python(given) {}
  // By value: another thread may end the trace, and so free this, while the op runs.
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    draw(python, op, keys, stack);
  }
};

}  // namespace

PYBIND11_MODULE(rngtrace_torch_kernel, module) {
  module.def("register", [](const std::string& op, py::handle before, py::handle after, bool skippable) {
    if (!registry) {
      registry = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::BackendSelect, "rngtrace", 0);
    }
    auto kernel = std::make_unique<Kernel>(Callbacks{before, after, skippable});
    registry->impl(op.c_str(), torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
  });
  module.def("use_log", [](py::handle chain, py::handle log) { moment = chain, append = log; });
  module.def("unregister", [] { delete std::exchange(registry, nullptr); });
  // Python need not hear of draws from the generator at this address; 0 stands for none.
  module.def("skip", [](uintptr_t generator) { skipped_generator = generator; });
}
