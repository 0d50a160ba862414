#include "tools/bench/startup.h"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <exception>
#include <memory>

#include "framework/error.h"
#include "framework/log.h"

DECLARE_bool(helpshort);

namespace oarlock::bench {
namespace {

// --v=1 shows the library's lines about plans, --v=2 also the time of each pass, and --v=3 all.
class GlogSink final : public LogSink {
 public:
  LogLevel Threshold() override {
    if (FLAGS_v >= 3) return LogLevel::kTrace;
    return FLAGS_v == 2 ? LogLevel::kDebug : FLAGS_v == 1 ? LogLevel::kInfo : LogLevel::kWarning;
  }
  void Write(LogLevel level, const std::string& line) override {
    if (level == LogLevel::kWarning) {
      LOG(WARNING) << line;
    } else {
      LOG(INFO) << line;
    }
  }
};

}  // namespace

int RunMain(int argc, char** argv, const std::string& usage, const std::function<int()>& run) {
  gflags::SetUsageMessage(usage);
  FLAGS_logtostderr = true;
  FLAGS_log_prefix = false;
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  // By itself, gflags would look for a source file that is named after the executable.
  if (FLAGS_helpshort) {
    gflags::ShowUsageWithFlagsRestrict(argv[0], "tools/bench/");
    return 0;
  }
  gflags::HandleCommandLineHelpFlags();
  google::InitGoogleLogging(argv[0]);
  SetLogSink(std::make_shared<GlogSink>());
  try {
    if (argc > 1) Fail(ErrorKind::kValue, "'", argv[1], "' is not a flag; --helpshort lists them");
    return run();
  } catch (const std::exception& error) {
    LOG(ERROR) << gflags::ProgramInvocationShortName() << ": " << error.what();
    return 1;
  }
}

}  // namespace oarlock::bench
