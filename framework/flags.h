// The FLAGS_* table. A flag starts from the environment variable of its name, if that is set.
// It is our own because gflags is process-wide, and the library shares processes with others.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "framework/place.h"

namespace oarlock {

struct Flags {
  int64_t num_threads = 0;  // 0: the CPUs that this process may use.
  bool new_executor_sequential_run = false;
  std::string cpu_isa = "auto";
  bool jit = true;
  bool jit_perf_map = false;
  bool check_nan_inf = false;
  bool backward_do_mirror = false;
  bool memory_opt = false;
  bool cublas_allow_tf32 = false;
  bool cudnn_allow_tf32 = false;
  bool cudnn_deterministic = true;
  bool new_executor_use_cuda_graph = true;
  int64_t distributed_timeout = 1800;  // Seconds to wait for another rank. 0 means no limit.

  Isa isa() const;
};

using FlagValue = std::variant<bool, int64_t, std::string>;

// Fails if the environment holds a value that a flag cannot take.
Flags CurrentFlags();

std::string_view Name(Isa isa);

// By full name, as in "FLAGS_num_threads".
FlagValue GetFlag(std::string_view name);
void SetFlag(std::string_view name, std::string_view text);

}  // namespace oarlock
