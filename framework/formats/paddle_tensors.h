// Paddle's weights files: tensor records back to back, without names.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "framework/platform/file.h"
#include "framework/tensor.h"

namespace oarlock {

// The element type that has this number in a ProgramDesc. Fails, naming it, for one that we lack.
DType PaddleDType(int64_t number);

class PaddleTensorFile {
 public:
  explicit PaddleTensorFile(InputFile file) : file_(std::move(file)), left_(file_.size()) {}
  explicit PaddleTensorFile(const std::filesystem::path& path)
      : PaddleTensorFile(InputFile(path)) {}

  bool at_end() const { return left_ == 0; }
  // `name` is for errors.
  Tensor ReadNext(const std::string& name);

 private:
  void RequireLeft(uint64_t bytes, const std::string& name) const;
  std::string ReadBytes(uint64_t count, const std::string& name);
  template <class T>
  T ReadNumber(const std::string& name);

  InputFile file_;
  int64_t left_;
};

}  // namespace oarlock
