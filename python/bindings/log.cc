// Sends the library's log to the logger "oarlock".
#include "framework/log.h"

#include <cstdio>
#include <memory>

#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

// The numbers of logging.DEBUG and WARNING, and one below them. Nothing is logged at INFO, since
// importing Paddle turns that level on for every logger.
int LevelNumber(LogLevel level) {
  switch (level) {
    case LogLevel::kTrace:
      return 5;
    case LogLevel::kDebug:
    case LogLevel::kInfo:
      return 10;
    case LogLevel::kWarning:
      break;
  }
  return 30;
}

// Calls `use(logger)`. A line may be logged from a destructor, so nothing is
// thrown.
template <class Use>
void WithLogger(const Use& use) {
  const WithGil held;
  UnlessExiting([&] {
    try {
      use(py::module_::import("logging").attr("getLogger")("oarlock"));
    } catch (py::error_already_set& error) {
      error.matches(PyExc_KeyboardInterrupt) ? PyErr_SetInterrupt()
                                             : error.discard_as_unraisable("oarlock's log");
    }
  });
}

class LoggingSink final : public LogSink {
 public:
  LogLevel Threshold() override {
    LogLevel threshold = LogLevel::kWarning;
    const WithGil held;
    // Importing it takes long, and a script that has not done so has asked for no more.
    if (PyDict_GetItemString(PyImport_GetModuleDict(), "logging") == nullptr) return threshold;
    WithLogger([&](const py::object& logger) {
      for (const LogLevel level : {LogLevel::kDebug, LogLevel::kTrace}) {
        if (logger.attr("isEnabledFor")(LevelNumber(level)).cast<bool>()) threshold = level;
      }
    });
    return threshold;
  }

  void Write(LogLevel level, const std::string& line) override {
    if (Py_IsInitialized() == 0) {
      std::fprintf(stderr, "oarlock: %s\n", line.c_str());
      return;
    }
    WithLogger([&](const py::object& logger) {
      logger.attr("log")(LevelNumber(level), py::bytes(line).attr("decode")("utf-8", "replace"));
    });
  }
};

}  // namespace

void BindLog() { SetLogSink(std::make_shared<LoggingSink>()); }

}  // namespace oarlock::python
