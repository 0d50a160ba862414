#include "framework/log.h"

#include <atomic>
#include <cstdio>
#include <iomanip>
#include <utility>

#include "framework/platform/fork.h"

namespace oarlock {
namespace {

class StderrSink final : public LogSink {
 public:
  LogLevel Threshold() override { return LogLevel::kWarning; }
  void Write(LogLevel, const std::string& line) override {
    std::fprintf(stderr, "oarlock: %s\n", line.c_str());
  }
};

std::shared_ptr<LogSink> user_sink;  // Under LockTables.
std::atomic<LogLevel> threshold = LogLevel::kWarning;

// A copy, so that no lock is held while the sink runs.
std::shared_ptr<LogSink> CurrentSink() {
  const auto lock = LockTables();
  return user_sink != nullptr ? user_sink : std::make_shared<StderrSink>();
}

}  // namespace

void SetLogSink(std::shared_ptr<LogSink> sink) {
  {
    const auto lock = LockTables();
    std::swap(user_sink, sink);
  }
  RefreshLogThreshold();
}

void RefreshLogThreshold() { threshold = CurrentSink()->Threshold(); }

bool IsLogged(LogLevel level) { return level >= threshold; }

void WriteLog(LogLevel level, const std::string& line) { CurrentSink()->Write(level, line); }

std::string Stopwatch::Elapsed() const {
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start_;
  return Str(std::fixed, std::setprecision(3), time.count(), " ms");
}

}  // namespace oarlock
