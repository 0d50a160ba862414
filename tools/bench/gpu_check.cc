// gpu-check: runs the programs that tools/gpu_check has packed on the first GPU and on the CPU,
// compares them, and times the workloads on both. It fails if it finds anything wrong.
#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iomanip>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <random>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "executor/executor.h"
#include "framework/log.h"
#include "framework/model.h"
#include "tools/bench/gpu_workers.h"
#include "tools/bench/startup.h"

DEFINE_string(programs, "programs", "The folder of programs that tools/gpu_check has packed.");
DEFINE_string(parts, "workloads,times,operators,threads", "Which of these parts to run.");
DEFINE_string(filter, "", "Only programs whose names contain one of these, such as gpt,pool.");
DEFINE_double(seconds, 2, "How long to take each time for.");
DEFINE_bool(tf32, false, "Allow TF32 in the GPU's times, both ours and PyTorch's.");
DEFINE_uint32(jobs, 0, "How many processes compile and check at once. 0: one a core, up to 16.");
DEFINE_uint32(timeout, 300, "The seconds after which a program counts as hung. 0: never.");

namespace oarlock::bench {
namespace {

using Json = nlohmann::json;

// The second run captures a graph, and the third replays it.
constexpr int kComparedRuns = 3;
constexpr size_t kFindingsInSummary = 10;

// Keeps the back end's notes that it took a slow way, which are findings here.
class FallbackSink final : public LogSink {
 public:
  LogLevel Threshold() override { return LogLevel::kInfo; }
  void Write(LogLevel level, const std::string& line) override {
    const std::scoped_lock lock(mutex_);
    if (line.starts_with("a convolution uses a slow kernel") ||
        line.starts_with("a plan runs without a CUDA graph")) {
      fallback_ = line;
    } else if (level == LogLevel::kWarning) {
      Say("warning: " + line);
    }
  }
  std::string fallback() {
    const std::scoped_lock lock(mutex_);
    return fallback_;
  }

 private:
  std::mutex mutex_;
  std::string fallback_;
};

// A checkpoint in which the feed "x" of the i-th set of feeds is kept as the variable "x@i".
class PackedProgram {
 public:
  explicit PackedProgram(const Json& entry)
      : model_(
            LoadModel(std::filesystem::path(FLAGS_programs) / entry.at("file").get<std::string>(),
                      ModelKind::kCheckpoint)),
        fetches_(entry.at("fetches").get<Fetches>()),
        feeds_(entry.at("feeds").get<size_t>()) {
    std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run has the same data.
    for (const auto& [name, moments] : entry.at("drawn").items()) {
      std::normal_distribution<float> normal(moments.at(0).get<float>(),
                                             moments.at(1).get<float>());
      for (float& x : model_.values.at(name).elements<float>()) x = normal(random);
    }
    for (size_t i = 0; i < feeds_.size(); ++i) {
      for (const std::string& name : model_.feeds)
        feeds_[i].emplace_back(name, model_.values.at(Str(name, '@', i)));
    }
  }

  int feed_sets() const { return static_cast<int>(feeds_.size()); }
  void Start(Scope& scope) const { Restore(model_, *model_.program, scope); }
  std::vector<Tensor> Run(Executor& executor, Scope& scope, int run = 0) const {
    return executor.Run(*model_.program, scope, feeds_[run % feed_sets()], fetches_);
  }

 private:
  Model model_;
  Fetches fetches_;
  std::vector<Feeds> feeds_;
};

void AllowTf32(bool on) {
  for (const char* flag : {"FLAGS_cublas_allow_tf32", "FLAGS_cudnn_allow_tf32"})
    SetFlag(flag, on ? "true" : "false");
}

// Says how a result differs, or returns "". NaN and infinities must match exactly. Elsewhere the
// entry's tolerance is a share of the largest finite element, or with "each" of the element itself,
// but at least of "floor".
std::string Difference(const Tensor& gpu, const Tensor& cpu, const Json& entry) {
  if (gpu.type() != cpu.type()) return Str("the GPU gives ", gpu.type(), ", not ", cpu.type());
  if (gpu == cpu) return "";
  if (!IsFloat(cpu.dtype())) return Str("a result of ", cpu.type(), " differs");
  const double tolerance = entry.at("tolerance");
  const bool each = entry.at("each");
  double scale = entry.at("floor");
  for (int64_t i = 0; !each && i < cpu.size(); ++i) {
    if (const auto x = cpu.At<double>(i); std::isfinite(x)) scale = std::max(scale, std::abs(x));
  }
  for (int64_t i = 0; i < cpu.size(); ++i) {
    const auto a = gpu.At<double>(i);
    const auto b = cpu.At<double>(i);
    const bool close =
        std::isfinite(b) && std::abs(a - b) <= tolerance * std::max(scale, std::abs(b));
    if (!close && a != b && !(std::isnan(a) && std::isnan(b)))
      return Str("element ", i, " of ", cpu.type(), " is ", a, ", not ", b);
  }
  return "";
}

// The distance between the two changes, as a share of the CPU's change, both in the 1-norm.
double ErrorOfChange(const Tensor& before, const Tensor& gpu, const Tensor& cpu) {
  if (gpu == cpu) return 0;
  double error = 0;
  double change = 0;
  for (int64_t i = 0; i < cpu.size(); ++i) {
    const auto expected = cpu.At<double>(i);
    error += std::abs(gpu.At<double>(i) - expected);
    change += std::abs(expected - before.At<double>(i));
  }
  return error == 0 ? 0 : error / change;
}

// Returns the first thing that is wrong with the program on the GPU, or "".
std::string Check(const Json& entry, int cpu_threads) {
  // A worker keeps its executors, and so the handles of cuBLAS and cuDNN, which are slow to make.
  static Executor& cpu = *new Executor({}, cpu_threads);
  static Executor& gpu = *new Executor({Device::kCuda});
  const auto sink = std::make_shared<FallbackSink>();
  SetLogSink(sink);
  AllowTf32(false);
  const bool is_workload = entry.at("workload");
  const PackedProgram packed(entry);
  Scope on_cpu(0);
  Scope on_gpu(0);
  packed.Start(on_cpu);
  packed.Start(on_gpu);
  double worst = 0;
  for (int run = 0; run < std::max(kComparedRuns, packed.feed_sets()); ++run) {
    // The CPU starts each step from the GPU's state, so that rounding does not add up.
    const NamedTensors before = on_gpu.FindAll(is_workload ? on_gpu.Names() : Fetches());
    for (const auto& [name, value] : before) on_cpu.Set(name, value.Clone());
    SetFlag("FLAGS_cpu_isa", is_workload ? "auto" : "reference");
    const std::vector<Tensor> expected = packed.Run(cpu, on_cpu, run);
    SetFlag("FLAGS_cpu_isa", "auto");
    const std::vector<Tensor> actual = packed.Run(gpu, on_gpu, run);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (const std::string found = Difference(actual[i], expected[i], entry); !found.empty())
        return Str("in run ", run + 1, ", ", found);
    }
    if (is_workload && !std::isfinite(expected.front().At<double>(0)))
      return Str("in run ", run + 1, ", the loss is not finite on the CPU either");
    for (const auto& [name, value] : before) {
      const double error = ErrorOfChange(value, on_gpu.Find(name), on_cpu.Find(name));
      if (std::isnan(error) || error > entry.at("change_tolerance").get<double>())
        return Str("in run ", run + 1, ", the change of '", name, "' is off by ", 100 * error, '%');
      worst = std::max(worst, error);
    }
  }
  if (is_workload) {
    Say(Str(entry.at("name").get<std::string>(), ": each variable's change is within ",
            std::setprecision(2), 100 * worst, "% of the CPU's"));
  }
  return sink->fallback();
}

double MedianMilliseconds(const PackedProgram& packed, Executor& executor) {
  Scope scope;
  packed.Start(scope);
  for (int run = 1; run < kComparedRuns; ++run) packed.Run(executor, scope);
  std::vector<double> times;
  double total = 0;
  do {
    const auto start = std::chrono::steady_clock::now();
    packed.Run(executor, scope);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    total += times.emplace_back(time.count());
  } while (total < 1e3 * FLAGS_seconds);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// What torch_timer.py prints: nothing, if PyTorch cannot run the workload. PyTorch gets the
// library path that the bundle's `run` was started with, and so its own CUDA libraries.
std::vector<double> PyTorchMilliseconds(const std::string& workload, const std::string& options) {
  const std::string command =
      Str("LD_LIBRARY_PATH=$OUTER_LIBRARY_PATH python3 -m measuring.peers.torch_timer ", workload,
          ' ', FLAGS_seconds, options);
  FILE* const pipe = popen(command.c_str(), "r");
  if (pipe == nullptr) return {};
  std::vector<double> times;
  for (double time = 0; std::fscanf(pipe, "%lf", &time) == 1;) times.push_back(time);
  return pclose(pipe) == 0 ? times : std::vector<double>();
}

std::string Beside(double ours, const std::vector<double>& theirs, size_t i) {
  if (i >= theirs.size()) return "; no time from PyTorch";
  return Str(std::setprecision(4), "; PyTorch eager ", theirs[i], " ms, ", std::setprecision(3),
             theirs[i] / ours, 'x');
}

void TimeOnGpu(const Json& entry) {
  const std::string name = entry.at("name");
  AllowTf32(FLAGS_tf32);
  Executor gpu({Device::kCuda});
  const double ours = MedianMilliseconds(PackedProgram(entry), gpu);
  Say(Str(name, " on the GPU, TF32 ", FLAGS_tf32 ? "on" : "off", ": ", std::setprecision(4), ours,
          " ms a step", Beside(ours, PyTorchMilliseconds(name, FLAGS_tf32 ? " --tf32" : ""), 0)));
}

// Leaves out the thread counts for which this process has too few CPUs.
void TimeOnThreads(const Json& entry) {
  const std::string name = entry.at("name");
  const int cpus = Executor().threads();
  std::vector<int> counts = {1, 2, 4, 8, 16};
  std::erase_if(counts, [&](int threads) { return threads > cpus; });
  std::string options = " --threads";
  for (const int threads : counts) options += Str(' ', threads);
  const std::vector<double> theirs = PyTorchMilliseconds(name, options);
  const PackedProgram packed(entry);
  double alone = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    Executor cpu({}, counts[i]);
    const double ours = MedianMilliseconds(packed, cpu);
    if (i == 0) alone = ours;
    Say(Str(name, " on ", counts[i], " of ", cpus, " CPUs: ", std::setprecision(4), ours,
            " ms a step, ", std::setprecision(3), alone / ours, "x one thread",
            Beside(ours, theirs, i)));
  }
}

std::set<std::string> SplitAtCommas(const std::string& text) {
  std::set<std::string> words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, ',');) words.insert(word);
  return words;
}

std::vector<Json> ChosenPrograms() {
  std::ifstream list(std::filesystem::path(FLAGS_programs) / "programs.json");
  Require(list.good(), "there is no programs.json in ", FLAGS_programs);
  auto entries = Json::parse(list).get<std::vector<Json>>();
  const std::set<std::string> words = SplitAtCommas(FLAGS_filter);
  std::erase_if(entries, [&](const Json& entry) {
    const std::string name = entry.at("name");
    return !words.empty() && std::ranges::none_of(words, [&](const std::string& word) {
      return name.find(word) != std::string::npos;
    });
  });
  return entries;
}

struct Part {
  std::string name;
  bool of_workloads;
  bool needs_gpu;
  int jobs;
  std::function<std::string(const Json&)> run;
  std::vector<Task> tasks = {};
};

// The parts that the flags choose, with their tasks, in the order in which they run.
std::vector<Part> ChosenParts() {
  const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 16);
  const int jobs = FLAGS_jobs > 0 ? static_cast<int>(std::min(FLAGS_jobs, 256U)) : cores;
  const auto check = [](int threads) {
    return [=](const Json& entry) { return Check(entry, threads); };
  };
  const auto timer = [](void (*time)(const Json&)) {
    return [=](const Json& entry) {
      time(entry);
      return std::string();
    };
  };
  std::vector<Part> parts = {{"workloads", true, true, jobs, check(std::max(2, cores / jobs))},
                             {"times", true, true, 1, timer(TimeOnGpu)},
                             {"operators", false, true, jobs, check(1)},
                             {"threads", true, false, 1, timer(TimeOnThreads)}};
  std::set<std::string> names = SplitAtCommas(FLAGS_parts);
  std::erase_if(parts, [&](const Part& part) { return names.erase(part.name) == 0; });
  Require(names.empty(), "--parts takes workloads, times, operators and threads, not ",
          FLAGS_parts);
  for (const Json& entry : ChosenPrograms()) {
    for (Part& part : parts) {
      if (entry.at("workload").get<bool>() != part.of_workloads) continue;
      part.tasks.push_back(
          {entry.at("name").get<std::string>(), [entry, run = part.run] { return run(entry); }});
    }
  }
  std::erase_if(parts, [](const Part& part) { return part.tasks.empty(); });
  Require(!parts.empty(), "--parts and --filter leave nothing to run");
  return parts;
}

int CheckAll() {
  Require(std::isfinite(FLAGS_seconds) && FLAGS_seconds >= 0, "--seconds cannot be ",
          FLAGS_seconds);
  const std::vector<Part> parts = ChosenParts();
  const Task open = {"the GPU", [] {
                       Executor({Device::kCuda}).Open();
                       return std::string();
                     }};
  std::vector<std::string> findings;
  if (std::ranges::any_of(parts, &Part::needs_gpu))
    findings = RunInWorkers({open}, 1, FLAGS_timeout);
  const bool has_gpu = findings.empty();

  std::string summary = "\nSummary\n";
  for (const Part& part : parts) {
    if (part.needs_gpu && !has_gpu) {
      summary += Str("  ", part.name, ": not run\n");
      continue;
    }
    Say(Str("== ", part.name, ": ", part.tasks.size(), " programs"));
    const std::vector<std::string> found = RunInWorkers(part.tasks, part.jobs, FLAGS_timeout);
    summary += Str("  ", part.name, ": ", part.tasks.size() - found.size(), " of ",
                   part.tasks.size(), " passed\n");
    findings.insert(findings.end(), found.begin(), found.end());
  }
  for (size_t i = 0; i < std::min(findings.size(), kFindingsInSummary); ++i)
    summary += Str("  ", findings[i], '\n');
  Say(Str(summary, "Findings: ", findings.size()));
  return findings.empty() ? 0 : 1;
}

}  // namespace
}  // namespace oarlock::bench

int main(int argc, char** argv) {
  return oarlock::bench::RunMain(
      argc, argv, "checks the first GPU against the CPU, and times the workloads on both",
      oarlock::bench::CheckAll);
}
