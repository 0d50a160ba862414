// Reading and replacing files, with errors that name the path and the system's reason.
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

// The contents of a file, which are on disk or already in memory. A reader that takes one works
// for both.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  // `bytes` must outlive the result. `name` is for errors, as in "the model in memory".
  static InputFile InMemory(std::string_view bytes, std::string name);

  // The path is empty if the contents are in memory.
  const std::filesystem::path& path() const { return path_; }
  // What an error calls the file: its path in quotes, or the name that InMemory was given.
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }

  // Fills `bytes` from where the last call of Read ended.
  void Read(std::span<std::byte> bytes);
  // Fills `bytes` from `offset` on. Both reads fail if the file ends first.
  void ReadAt(int64_t offset, std::span<std::byte> bytes) const;
  // Returns `length` bytes from `offset` on. The caller has checked that the file has that many.
  std::string ReadText(int64_t offset, int64_t length) const;

 private:
  InputFile() = default;

  std::filesystem::path path_;
  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  const char* memory_ = nullptr;  // The contents, if there is no `file_`.
  int64_t size_ = 0;
  int64_t position_ = 0;
};

// Atomically writes `pieces` to `path`, and creates its folder if necessary. Even after a crash,
// the file holds either its old contents or all of the new. An existing file keeps its permissions,
// and a symbolic link is replaced by a file with the permissions of its target. A device or a pipe
// is refused. Temporary files that killed saves have left in the folder are removed.
void ReplaceFile(const std::filesystem::path& path,
                 const std::vector<std::span<const std::byte>>& pieces);

}  // namespace oarlock
