// oarlock-bench: times a saved training or inference program.
#include <gflags/gflags.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

#include "executor/device.h"
#include "executor/explain.h"
#include "executor/predictor/native/fold.h"
#include "executor/profiler.h"
#include "framework/flags.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/interchange/load.h"
#include "tools/bench/feeds.h"
#include "tools/bench/startup.h"

DEFINE_string(
    model, "",
    "A checkpoint, or an inference model (ours, Paddle's or ONNX): its file, prefix or folder.");
DEFINE_string(shapes, "",
              "Input shapes, as in x:64x784,y:64. An unknown size that is not given is 1.");
DEFINE_string(inputs, "",
              "A .safetensors file with the inputs by name, instead of random ones. Through "
              "'oarlock bench' it may also be an .npz file.");
DEFINE_int32(threads, 0, "0 is FLAGS_num_threads, or else every CPU that this process may use.");
DEFINE_int32(gpu, -1, "The number of the GPU to run on. -1 is the CPU.");
DEFINE_bool(force_sequential_run, false, "Run one instruction at a time, in program order.");
DEFINE_bool(enable_fusion, true, "The compiler's optimisations.");
DEFINE_bool(as_predictor, false, "Fold an inference model and pack its weights, as serving does.");
DEFINE_string(recompute, "",
              "off, mirror, echo or auto. The default is that of the FLAGS_ variables.");
DEFINE_int64(memory_budget, 0,
             "The most bytes that the plan may take. It implies --recompute=auto.");
DEFINE_int64(runs, 0, "How many runs to time after the first. 0 is as many as fit in --seconds.");
DEFINE_double(seconds, 1, "How long to run for.");
DEFINE_int64(int_limit, 2, "Integer inputs are drawn from 0 to this, less one.");
DEFINE_bool(json, false, "Print one JSON object.");
DEFINE_bool(explain, false, "Also print the plan.");
DEFINE_bool(profile, false,
            "Also print the time by kernel, by instruction and by source line, from further runs.");
DEFINE_string(trace, "", "Write a Chrome trace of those further runs to this file.");

namespace oarlock::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMinRuns = 10;
constexpr size_t kMaxRuns = 1'000'000;
constexpr size_t kProfiledRuns = 20;

template <class Work>
double Milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void Print(const Json& report) {
  if (FLAGS_json) {
    std::cout << report.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    return;
  }
  const auto number = [&](const char* key) { return report.at(key).get<double>(); };
  std::cout << FLAGS_model << ": " << report.at("kind").get<std::string>() << ", "
            << report.at("instructions") << " instructions, " << report.at("threads")
            << " threads, " << report.at("isa").get<std::string>() << '\n';
  for (const auto& [name, shape] : report.at("shapes").items())
    std::cout << "input " << name << ' ' << shape << '\n';
  std::cout << std::fixed << std::setprecision(3) << "first run        " << number("first_ms")
            << " ms\n"
            << "median           " << number("median_ms") << " ms, of " << report.at("runs")
            << " runs\n"
            << "99th percentile  " << number("p99_ms") << " ms\n"
            << "peak memory      " << number("peak_bytes") / 1e6 << " MB planned, "
            << number("peak_rss_bytes") / 1e6 << " MB resident\n";
  for (const char* key : {"plan", "profile"}) {
    if (report.contains(key)) std::cout << '\n' << report.at(key).get<std::string>();
  }
}

int Benchmark() {
  Require(!FLAGS_model.empty(), "--model is needed; --helpshort lists the flags");
  Require(FLAGS_runs >= 0 && FLAGS_seconds >= 0 && FLAGS_int_limit > 0,
          "--runs and --seconds cannot be negative, and --int_limit must be above 0");
  Require(FLAGS_inputs.empty() || FLAGS_shapes.empty(),
          "--inputs gives the shapes too, so it cannot be used with --shapes");
  Model model = LoadAnyModel(FLAGS_model);
  if (!FLAGS_trace.empty()) RequireOtherFile(model, FLAGS_trace);
  Feeds feeds = FLAGS_inputs.empty() ? MakeFeeds(model, FLAGS_shapes, FLAGS_int_limit)
                                     : ReadFeeds(model, FLAGS_inputs);
  RunOptions options;
  if (FLAGS_as_predictor) {
    Require(model.kind == ModelKind::kInference, "--as_predictor takes an inference model");
    model = inference::Fold(std::move(model), CurrentTarget(Device::kCpu));
    std::erase_if(feeds, [&](const auto& feed) { return !model.program->FindVar(feed.first); });
    options.strategy.precompute = true;
  }
  Scope scope;
  Restore(model, *model.program, scope);
  model.values.clear();
  if (!gflags::GetCommandLineFlagInfoOrDie("force_sequential_run").is_default)
    options.strategy.force_sequential_run = FLAGS_force_sequential_run;
  options.strategy.enable_fusion = FLAGS_enable_fusion;
  if (!FLAGS_recompute.empty()) options.strategy.recompute = RecomputeNamed(FLAGS_recompute);
  if (!gflags::GetCommandLineFlagInfoOrDie("memory_budget").is_default)
    options.strategy.memory_budget = FLAGS_memory_budget;
  Executor executor(FLAGS_gpu == -1 ? Place() : Place{Device::kCuda, FLAGS_gpu}, FLAGS_threads);
  const auto run = [&] { executor.Run(*model.program, scope, feeds, model.fetches, options); };

  const double first = Milliseconds(run);
  std::vector<double> times;
  for (double total = 0; FLAGS_runs > 0 ? std::ssize(times) < FLAGS_runs
                                        : times.size() < kMinRuns || (total < 1e3 * FLAGS_seconds &&
                                                                      times.size() < kMaxRuns);) {
    total += times.emplace_back(Milliseconds(run));
  }
  std::sort(times.begin(), times.end());
  const auto percentile = [&](size_t percent) {
    return times[(times.size() * percent + 99) / 100 - 1];
  };
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  const Explanation plan =
      Explain(*executor.PlanFor(*model.program, scope, feeds, model.fetches, options.strategy));

  Json report = {
      {"model", FLAGS_model},
      {"kind", model.kind == ModelKind::kCheckpoint ? "training" : "inference"},
      {"shapes", Json::object()},
      {"threads", executor.threads()},
      {"isa", FLAGS_gpu == -1 ? cpu::LibraryFor(CurrentFlags().isa()).isa : "cuda"},
      {"force_sequential_run", options.strategy.force_sequential_run},
      {"enable_fusion", options.strategy.enable_fusion},
      {"recompute", Name(options.strategy.policy())},
      {"memory_budget", options.strategy.memory_budget ? Json(FLAGS_memory_budget) : Json()},
      {"instructions", plan.instructions.size()},
      {"runs", times.size()},
      {"first_ms", first},
      {"median_ms", percentile(50)},
      {"p99_ms", percentile(99)},
      {"peak_bytes", plan.peak_bytes},
      {"peak_rss_bytes", usage.ru_maxrss * 1024}};
  for (const auto& [name, value] : feeds) report["shapes"][name] = Ints(value.shape());
  if (FLAGS_explain) report["plan"] = plan.Text();
  if (FLAGS_profile || !FLAGS_trace.empty()) {
    Profiler profiler;
    options.profiler = &profiler;
    for (size_t i = 0; i < std::min(times.size(), kProfiledRuns); ++i) run();
    if (FLAGS_profile) report["profile"] = profiler.Table();
    if (!FLAGS_trace.empty() &&
        !(std::ofstream(FLAGS_trace) << profiler.ChromeTrace() << std::flush)) {
      Fail(ErrorKind::kFile, "cannot write ", FLAGS_trace);
    }
  }
  Print(report);
  return 0;
}

}  // namespace
}  // namespace oarlock::bench

int main(int argc, char** argv) {
  return oarlock::bench::RunMain(argc, argv,
                                 "times a saved program: --model PATH [--shapes x:64x784,y:64]",
                                 oarlock::bench::Benchmark);
}
