// Runs, and what they report.
#include "executor/executor.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "executor/device.h"
#include "executor/explain.h"
#include "executor/profiler.h"
#include "framework/platform/fork.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

// Lets Python threads share an executor, one run at a time.
class SharedExecutor {
 public:
  SharedExecutor(int threads, std::optional<int> gpu)
      : executor_(gpu ? Place{Device::kCuda, *gpu} : Place(), threads) {}

  int threads() const { return executor_.threads(); }

  py::list Run(const Program& program, Scope& scope, const py::dict& feed, const Fetches& fetches,
               const BuildStrategy& strategy, Profiler* profiler) {
    std::vector<py::array> arrays;
    const Feeds feeds = ToFeeds(program, feed, arrays);
    std::vector<Tensor> fetched;
    {
      const Turn turn(*this);
      std::optional<WithoutGil> released;
      fetched = executor_.Run(program, scope, feeds, fetches,
                              {strategy, CheckSignals, [&] { released.emplace(); }, profiler});
    }
    py::list results;
    for (const Tensor& tensor : fetched) results.append(ToArray(tensor));
    return results;
  }

  Explanation Explain(const Program& program, Scope& scope, const py::dict& feed,
                      const Fetches& fetches, const BuildStrategy& strategy) {
    std::vector<py::array> arrays;
    const Feeds feeds = ToFeeds(program, feed, arrays);
    const Turn turn(*this);
    std::optional<WithoutGil> released;
    return oarlock::Explain(*executor_.PlanAsRun(
        program, scope, feeds, fetches, {strategy, CheckSignals, [&] { released.emplace(); }}));
  }

  void Clear() {
    const Turn turn(*this);
    executor_.Clear();
  }

 private:
  // A running thread needs the GIL to check for signals, so no thread waits for its turn holding
  // it.
  class Turn {
   public:
    explicit Turn(SharedExecutor& shared) : shared_(shared), lock_(shared.mutex_, std::defer_lock) {
      const std::thread::id user =
          shared.generation_ == ForkGeneration() ? shared.user_.load() : std::thread::id();
      if (IsInsideRun() && user != std::thread::id()) {
        Fail(ErrorKind::kState,
             "a py_func cannot use an executor that is running; give it one of its own");
      }
      if (user == std::this_thread::get_id()) {
        Fail(ErrorKind::kState,
             "a signal handler cannot use the executor whose run it interrupted");
      }
      if (!lock_.try_lock()) {
        const WithoutGil released;
        lock_.lock();
      }
      shared.user_ = std::this_thread::get_id();
      shared.generation_ = ForkGeneration();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { shared_.user_ = std::thread::id(); }

   private:
    SharedExecutor& shared_;
    std::unique_lock<RunMutex> lock_;
  };

  // The feeds borrow from `arrays`.
  static Feeds ToFeeds(const Program& program, const py::dict& feed,
                       std::vector<py::array>& arrays) {
    Feeds feeds;
    for (const auto& [key, value] : feed) {
      auto name = key.cast<std::string>();
      py::array& array = arrays.emplace_back(py::reinterpret_borrow<py::object>(value));
      std::optional<Tensor> tensor = BorrowArray(array);
      const Var* var = tensor ? nullptr : program.FindVar(name);
      if (var != nullptr) tensor = BorrowArray(array, var->dtype);
      if (var != nullptr && !tensor) {
        Fail(ErrorKind::kType, "the input '", name, "' must be ", TensorType(*var),
             ", but it was fed ", std::string(py::str(array.dtype())),
             Shape(array.shape(), array.shape() + array.ndim()));
      }
      feeds.emplace_back(std::move(name), tensor.value_or(Tensor()));
    }
    return feeds;
  }

  Executor executor_;
  RunMutex mutex_;
  std::atomic<std::thread::id> user_;
  int generation_ = 0;  // Of the process that `user_` is a thread of.
};

void BindReports(py::module_& module) {
  py::class_<SourceOp>(module, "SourceOp")
      .def_readonly("type", &SourceOp::type)
      .def_readonly("id", &SourceOp::id)
      .def_readonly("role", &SourceOp::role)
      .def_readonly("source", &SourceOp::source)
      .def("__repr__", [](const SourceOp& op) { return Str(op.type, '#', op.id); });
  py::class_<InstructionSummary>(module, "Instruction")
      .def_readonly("kernel", &InstructionSummary::kernel)
      .def_readonly("ops", &InstructionSummary::ops)
      .def_readonly("inputs", &InstructionSummary::inputs)
      .def_readonly("outputs", &InstructionSummary::outputs)
      .def_readonly("depends_on", &InstructionSummary::depends_on)
      .def_readonly("flops", &InstructionSummary::flops)
      .def_readonly("nanoseconds", &InstructionSummary::nanoseconds)
      .def_readonly("width", &InstructionSummary::width)
      .def_readonly("code_bytes", &InstructionSummary::code_bytes)
      .def_readonly("steps", &InstructionSummary::steps)
      .def_readonly("row_shares", &InstructionSummary::row_shares)
      .def_readonly("segment_steps", &InstructionSummary::segment_steps)
      .def_readonly("waits", &InstructionSummary::waits)
      .def_readonly("downloaded_bytes", &InstructionSummary::downloaded_bytes)
      .def_readonly("uploaded_bytes", &InstructionSummary::uploaded_bytes)
      .def_readonly("body", &InstructionSummary::body)
      .def("__repr__", [](const InstructionSummary& summary) {
        return Str(summary.kernel, '(', ListOps(summary.ops), ')');
      });
  py::class_<ActivationSummary>(module, "Activation")
      .def_readonly("op", &ActivationSummary::op)
      .def_readonly("bytes", &ActivationSummary::bytes)
      .def_readonly("as_bits", &ActivationSummary::as_bits)
      .def("__repr__", [](const ActivationSummary& activation) {
        return Str(activation.op.type, '#', activation.op.id, ": ", activation.bytes, " bytes");
      });
  py::class_<Explanation>(module, "Explanation")
      .def_readonly("threads", &Explanation::threads)
      .def_readonly("on_gpu", &Explanation::on_gpu)
      .def_readonly("captured", &Explanation::captured)
      .def_readonly("kept", &Explanation::kept)
      .def_readonly("recomputed", &Explanation::recomputed)
      .def_readonly("live_bytes", &Explanation::live_bytes)
      .def_readonly("instructions", &Explanation::instructions)
      .def_readonly("side_by_side", &Explanation::side_by_side)
      .def_readonly("peak_bytes", &Explanation::peak_bytes)
      .def_readonly("lower_bound_bytes", &Explanation::lower_bound_bytes)
      .def_property_readonly("runtime_graph",
                             [](const Explanation& plan) { return py::bytes(plan.runtime_graph); })
      .def("to_dot", &Explanation::Dot)
      .def("__str__", &Explanation::Text);

  py::class_<Profiler::Row>(module, "ProfileRow")
      .def_readonly("position", &Profiler::Row::position)
      .def_readonly("instruction", &Profiler::Row::instruction)
      .def_readonly("calls", &Profiler::Row::calls)
      .def_readonly("tasks", &Profiler::Row::tasks)
      .def_readonly("nanoseconds", &Profiler::Row::nanoseconds)
      .def_readonly("flops", &Profiler::Row::flops);
  py::class_<Profiler::Event>(module, "ProfileEvent")
      .def_readonly("row", &Profiler::Event::row)
      .def_readonly("thread", &Profiler::Event::thread)
      .def_readonly("step", &Profiler::Event::step)
      .def_readonly("start", &Profiler::Event::start)
      .def_readonly("duration", &Profiler::Event::duration);
  py::class_<Profiler>(module, "Profiler")
      .def(py::init())
      .def("rows", &Profiler::rows)
      .def("events", &Profiler::events)
      .def("table", &Profiler::Table)
      .def("chrome_trace", &Profiler::ChromeTrace);
}

}  // namespace

void CheckSignals() {
  const WithGil held;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void BindExecutor(py::module_& module) {
  py::class_<BuildStrategy>(module, "BuildStrategy")
      .def(py::init())
      .def_readwrite("force_sequential_run", &BuildStrategy::force_sequential_run)
      .def_readwrite("enable_fusion", &BuildStrategy::enable_fusion)
      .def_property(
          "recompute", [](const BuildStrategy& strategy) { return Name(strategy.policy()); },
          [](BuildStrategy& strategy, std::string_view name) {
            strategy.recompute = RecomputeNamed(name);
          })
      .def_readwrite("memory_budget", &BuildStrategy::memory_budget);

  BindReports(module);
  module.def("has_cuda", [] { return HasBackend(Device::kCuda); });
  module.def("can_use_cuda", [] { return IsUsable(Device::kCuda); });
  py::class_<SharedExecutor>(module, "Executor")
      .def(py::init<int, std::optional<int>>())
      .def_property_readonly("threads", &SharedExecutor::threads)
      .def("run",
           [](SharedExecutor& executor, const Program& program, Scope& scope, const py::dict& feed,
              const Fetches& fetches, const BuildStrategy* strategy, Profiler* profiler) {
             return executor.Run(program, scope, feed, fetches,
                                 strategy != nullptr ? *strategy : BuildStrategy(), profiler);
           })
      .def("explain",
           [](SharedExecutor& executor, const Program& program, Scope& scope, const py::dict& feed,
              const Fetches& fetches, const BuildStrategy* strategy) {
             return executor.Explain(program, scope, feed, fetches,
                                     strategy != nullptr ? *strategy : BuildStrategy());
           })
      .def("clear", &SharedExecutor::Clear);
}

}  // namespace oarlock::python
