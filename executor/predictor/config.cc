#include "executor/predictor/config.h"

#include <string>

#include "framework/error.h"

namespace oarlock::inference {

void Config::SetProgFile(std::filesystem::path path) {
  prog_file_ = std::move(path);
  model_buffer_.reset();
}

void Config::SetParamsFile(std::filesystem::path path) {
  params_file_ = std::move(path);
  model_buffer_.reset();
}

void Config::SetModelBuffer(const char* prog_buffer, size_t prog_size, const char* params_buffer,
                            size_t params_size) {
  const auto copy = [](const char* buffer, size_t size, const char* contents) {
    Require(buffer != nullptr || size == 0, "the buffer of the ", contents, " is a null pointer");
    Require(size <= std::string().max_size(), "no buffer has the size ", size);
    return size == 0 ? std::string() : std::string(buffer, size);
  };
  const auto copies = std::make_shared<std::pair<std::string, std::string>>(
      copy(prog_buffer, prog_size, "model"), copy(params_buffer, params_size, "weights"));
  ShareModelBuffer({copies->first, copies->second, copies});
}

void Config::ShareModelBuffer(ModelBuffer buffer) {
  model_buffer_ = std::move(buffer);
  prog_file_.clear();
  params_file_.clear();
}

void Config::SetCpuMathLibraryNumThreads(int threads) {
  Require(threads >= 0, "the number of threads cannot be ", threads);
  threads_ = threads;
}

}  // namespace oarlock::inference
