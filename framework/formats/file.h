// Whole-file reading and replacing, with errors that name the path and the system's reason.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  int64_t size() const { return size_; }
  // Fills `bytes` from where the last read ended.
  void Read(std::span<std::byte> bytes);

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int64_t size_ = 0;
};

// All of a file. If it has more than `most` bytes, it fails with `refusal` and reads none.
std::string ReadWholeFile(const std::filesystem::path& path, int64_t most,
                          std::string_view refusal);

// Makes `path`, and its folder if need be, hold `pieces`. Whatever happens, a crash included, it
// holds its old contents or all of the new.
void ReplaceFile(const std::filesystem::path& path,
                 const std::vector<std::span<const std::byte>>& pieces);

}  // namespace oarlock
