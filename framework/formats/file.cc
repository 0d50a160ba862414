#include "framework/formats/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "framework/error.h"

namespace oarlock {
namespace {

[[noreturn]] void FailSystem(int code, const char* action, const std::filesystem::path& path) {
  Fail(code == ENOENT ? ErrorKind::kFileNotFound : ErrorKind::kFile, "cannot ", action, ' ', path,
       ": ", std::generic_category().message(code));
}

bool WriteAll(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path) : file_(nullptr, std::fclose) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) FailSystem(errno, "open", path);
  if (S_ISDIR(status.st_mode)) FailSystem(EISDIR, "open", path);
  // Opening a pipe would wait for ever.
  if (!S_ISREG(status.st_mode))
    Fail(ErrorKind::kFile, "cannot open ", path, ": it is not a regular file");
  file_.reset(std::fopen(path.c_str(), "rbe"));
  // A save may have put another file there by now.
  if (file_ == nullptr || fstat(fileno(file_.get()), &status) != 0) FailSystem(errno, "open", path);
  size_ = status.st_size;
}

void InputFile::Read(std::span<std::byte> bytes) {
  if (std::fread(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
    Fail(ErrorKind::kFile, "it could not be read to its end");
  }
}

std::string ReadWholeFile(const std::filesystem::path& path, int64_t most,
                          std::string_view refusal) {
  InputFile file(path);
  Require(file.size() <= most, refusal);
  std::string bytes(file.size(), '\0');
  file.Read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void ReplaceFile(const std::filesystem::path& path,
                 const std::vector<std::span<const std::byte>>& pieces) {
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) FailSystem(error.value(), "create the folder", folder);

  static std::atomic<int64_t> saves = 0;
  std::filesystem::path temporary;
  int file = -1;
  do {  // Only a new file will do: what has that name may be a link to anywhere.
    temporary = folder / Str(".oarlock-", getpid(), '-', saves++, ".tmp");
    file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (file < 0 && errno == EEXIST);
  if (file < 0) FailSystem(errno, "write", path);
  bool written = true;
  for (const auto& piece : pieces) written = written && WriteAll(file, piece);
  int code = written && fsync(file) == 0 ? 0 : errno;
  if (close(file) != 0 && code == 0) code = errno;
  if (code == 0 && rename(temporary.c_str(), path.c_str()) != 0) code = errno;
  if (code != 0) {
    unlink(temporary.c_str());
    FailSystem(code, "write", path);
  }
  // Makes the rename itself durable, where the file system can.
  if (const int directory = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
      directory >= 0) {
    fsync(directory);
    close(directory);
  }
}

}  // namespace oarlock
