// gpu-check: runs the programs that tools/gpu_check has packed on the CPU and on
// the first GPU, compares their results, and times the workloads. It fails if any differ.
#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "executor/executor.h"
#include "framework/model.h"
#include "tools/bench/startup.h"

DEFINE_string(programs, "programs", "The folder of programs that tools/gpu_check has packed.");
DEFINE_double(seconds, 2, "How long to time each workload for.");

namespace oarlock::bench {
namespace {

// The second run captures a graph, and the third replays it.
constexpr int kComparedRuns = 3;

// A checkpoint in which the feed "x" is kept as the variable "x@fed".
class PackedProgram {
 public:
  PackedProgram(const std::filesystem::path& file, Fetches fetches, Executor& executor)
      : model_(LoadModel(file, ModelKind::kCheckpoint)),
        fetches_(std::move(fetches)),
        executor_(executor) {
    Restore(model_, *model_.program, scope_);
    for (const std::string& name : model_.feeds)
      feeds_.emplace_back(name, model_.values.at(name + "@fed"));
  }

  std::vector<Tensor> Run() { return executor_.Run(*model_.program, scope_, feeds_, fetches_); }

 private:
  Model model_;
  Fetches fetches_;
  Executor& executor_;
  Scope scope_;
  Feeds feeds_;
};

// The tolerance is a share of the largest finite element, or of 1.
void Compare(const Tensor& gpu, const Tensor& cpu, double tolerance) {
  Require(gpu.type() == cpu.type(), "the GPU gives ", gpu.type(), ", not ", cpu.type());
  if (!IsFloat(cpu.dtype())) return Require(gpu == cpu, "a result of ", cpu.type(), " differs");
  double scale = 1;
  for (int64_t i = 0; i < cpu.size(); ++i) {
    if (const auto x = cpu.At<double>(i); std::isfinite(x)) scale = std::max(scale, std::abs(x));
  }
  for (int64_t i = 0; i < cpu.size(); ++i) {
    const auto a = gpu.At<double>(i);
    const auto b = cpu.At<double>(i);
    Require(a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * scale,
            "element ", i, " of ", cpu.type(), " is ", a, ", not ", b);
  }
}

double MedianMilliseconds(PackedProgram& packed, double seconds) {
  std::vector<double> times;
  double total = 0;
  do {
    const auto start = std::chrono::steady_clock::now();
    packed.Run();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    total += times.emplace_back(time.count());
  } while (total < 1e3 * seconds);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The median time of the workload's step in PyTorch, or 0 if PyTorch cannot run it on this GPU.
double PyTorchMilliseconds(const std::string& workload, double seconds) {
  const std::string command =
      Str("python3 -m measuring.peers.torch_on_gpu ", workload, ' ', seconds);
  FILE* const pipe = popen(command.c_str(), "r");
  if (pipe == nullptr) return 0;
  double time = 0;
  const bool read = std::fscanf(pipe, "%lf", &time) == 1;
  return pclose(pipe) == 0 && read ? time : 0;
}

int CheckAll() {
  const std::filesystem::path folder = FLAGS_programs;
  const double seconds = FLAGS_seconds;
  Require(std::isfinite(seconds) && seconds >= 0, "--seconds cannot be ", seconds);
  std::ifstream list(folder / "programs.json");
  Require(list.good(), "there is no programs.json in ", folder);
  const auto programs = nlohmann::json::parse(list);
  Executor cpu;
  Executor gpu({Device::kCuda});
  gpu.Open();
  size_t failures = 0;
  for (const auto& program : programs) {
    const auto name = program.at("name").get<std::string>();
    const bool is_workload = program.at("workload");
    try {
      const auto file = folder / program.at("file").get<std::string>();
      SetFlag("FLAGS_cpu_isa", is_workload ? "auto" : "reference");
      PackedProgram on_cpu(file, program.at("fetches"), cpu);
      std::vector<std::vector<Tensor>> expected(kComparedRuns);
      for (auto& results : expected) results = on_cpu.Run();
      SetFlag("FLAGS_cpu_isa", "auto");
      PackedProgram on_gpu(file, program.at("fetches"), gpu);
      for (const auto& results : expected) {
        const std::vector<Tensor> actual = on_gpu.Run();
        for (size_t i = 0; i < results.size(); ++i)
          Compare(actual[i], results[i], program.at("tolerance"));
      }
      if (!is_workload) continue;
      const double ours = MedianMilliseconds(on_gpu, seconds);
      std::cout << name << ": " << ours << " ms a step" << std::flush;
      if (const double theirs = PyTorchMilliseconds(name, seconds); theirs > 0)
        std::cout << "; PyTorch eager " << theirs << " ms, " << theirs / ours << "x";
      std::cout << '\n';
    } catch (const Error& error) {
      std::cout << "FAILED " << name << ": " << error.what() << '\n';
      ++failures;
    }
  }
  std::cout << programs.size() - failures << " of " << programs.size()
            << " programs agree with the CPU.\n";
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace oarlock::bench

int main(int argc, char** argv) {
  return oarlock::bench::RunMain(
      argc, argv, "checks the first GPU against the CPU: [--programs FOLDER] [--seconds 2]",
      oarlock::bench::CheckAll);
}
