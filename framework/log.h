// The library's log. It has one sink, which by default writes warnings to stderr. The executables
// set one for glog, and the Python package one for `logging`.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "framework/error.h"

namespace oarlock {

enum class LogLevel : uint8_t {
  kTrace,    // The compiler's graph and calls, as text.
  kDebug,    // The time of each pass.
  kInfo,     // Each plan that is made and why, and each fall-back to a slow kernel.
  kWarning,  // Something went wrong, and the run goes on.
};

// Receives the log's lines. Any thread may call a sink, and several may do so at once.
class LogSink {
 public:
  virtual ~LogSink() = default;
  // The lowest level that the sink currently wants. It is queried before each plan is made.
  virtual LogLevel Threshold() = 0;
  virtual void Write(LogLevel level, const std::string& line) = 0;
};

// Null restores the default.
void SetLogSink(std::shared_ptr<LogSink> sink);
// Asks the sink for its threshold again.
void RefreshLogThreshold();

bool IsLogged(LogLevel level);
void WriteLog(LogLevel level, const std::string& line);

template <class... Parts>
void LogLine(LogLevel level, const Parts&... parts) {
  if (IsLogged(level)) WriteLog(level, Str(parts...));
}

class Stopwatch {
 public:
  // "1.234 ms"
  std::string Elapsed() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Runs one pass of the compiler or the planner, and logs its time.
template <class Pass>
auto Timed(std::string_view name, const Pass& pass) {
  const Stopwatch stopwatch;
  const auto log = [&] {
    if (IsLogged(LogLevel::kDebug))
      LogLine(LogLevel::kDebug, "pass ", name, " took ", stopwatch.Elapsed());
  };
  if constexpr (std::is_void_v<decltype(pass())>) {
    pass();
    log();
  } else {
    auto result = pass();
    log();
    return result;
  }
}

}  // namespace oarlock
