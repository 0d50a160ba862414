#include "framework/platform/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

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

// Closes a file descriptor when it ends.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int operator*() const { return number_; }

 private:
  int number_;
};

// A save holds a lock on its temporary file, and the system releases the lock if the process dies.
// So a temporary file that is not locked has been abandoned.
constexpr std::string_view kTemporaryPrefix = ".oarlock-";
constexpr std::string_view kTemporarySuffix = ".tmp";

void RemoveAbandonedTemporaries(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const char* const path = entry->path().c_str();
    const Descriptor file(open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file && flock(*file, LOCK_SH | LOCK_NB) == 0) unlink(path);
  }
}

// Creates and locks a temporary file, and sets `name` to its path. If the returned descriptor is
// not valid, errno says why.
Descriptor CreateTemporary(const std::filesystem::path& folder, mode_t mode,
                           std::filesystem::path& name) {
  static std::atomic<int64_t> saves = 0;
  while (true) {
    name = folder / Str(kTemporaryPrefix, getpid(), '-', saves++, kTemporarySuffix);
    // O_EXCL insists on a new file, since an existing one of that name may be a link to anywhere.
    Descriptor file(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file && errno == EEXIST) continue;
    if (!file) return file;
    // Until the file is locked, another save may take it for abandoned and remove it.
    if (flock(*file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;
    if (access(name.c_str(), F_OK) == 0) return file;
  }
}

// The status of the file that a save is about to replace, if there is one.
std::optional<struct stat> FileToReplace(const std::filesystem::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  if (S_ISDIR(status.st_mode)) FailSystem(EISDIR, "write", path);
  // Refuse links into /proc, such as /dev/stdout, which leads to a regular file when the output is
  // redirected.
  std::error_code ignored;
  const bool is_stream =
      std::filesystem::read_symlink(path, ignored).native().starts_with("/proc/");
  if (!S_ISREG(status.st_mode) || is_stream)
    Fail(ErrorKind::kFile, "cannot write ", path, ": it is not a regular file");
  return status;
}

// Gives the new file the owner and permissions of the old one, so that nobody gains access. If the
// old group cannot be kept, the new group gets no rights.
void CopyPermissions(const std::filesystem::path& from, const struct stat& old, int to) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  const bool same_group =
      fchown(to, old.st_uid, old.st_gid) == 0 || fchown(to, -1, old.st_gid) == 0;
  std::string list(std::max<ssize_t>(getxattr(from.c_str(), kAccessList, nullptr, 0), 0), '\0');
  if (!list.empty() && getxattr(from.c_str(), kAccessList, list.data(), list.size()) > 0) {
    fsetxattr(to, kAccessList, list.data(), list.size(), 0);
  } else {
    fremovexattr(to, kAccessList);  // The file may have inherited a list from its folder.
  }
  fchmod(to, old.st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : 0)));
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path) : path_(path), name_(Str(path)) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) FailSystem(errno, "open", path);
  if (S_ISDIR(status.st_mode)) FailSystem(EISDIR, "open", path);
  // Opening a pipe would wait for ever.
  if (!S_ISREG(status.st_mode))
    Fail(ErrorKind::kFile, "cannot open ", path, ": it is not a regular file");
  file_.reset(std::fopen(path.c_str(), "rbe"));
  // Take the size from the open file, since a save may have replaced the file after the stat above.
  if (file_ == nullptr || fstat(fileno(file_.get()), &status) != 0) FailSystem(errno, "open", path);
  size_ = status.st_size;
}

InputFile InputFile::InMemory(std::string_view bytes, std::string name) {
  InputFile file;
  file.name_ = std::move(name);
  file.memory_ = bytes.data();
  file.size_ = std::ssize(bytes);
  return file;
}

void InputFile::Read(std::span<std::byte> bytes) {
  ReadAt(position_, bytes);
  position_ += std::ssize(bytes);
}

void InputFile::ReadAt(int64_t offset, std::span<std::byte> bytes) const {
  constexpr const char* kFailure = "it could not be read to its end";
  if (offset < 0 || offset > size_ || std::ssize(bytes) > size_ - offset)
    Fail(ErrorKind::kFile, kFailure);
  if (file_ == nullptr) {
    std::copy_n(reinterpret_cast<const std::byte*>(memory_) + offset, bytes.size(), bytes.data());
    return;
  }
  while (!bytes.empty()) {
    const ssize_t count = pread(fileno(file_.get()), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) Fail(ErrorKind::kFile, kFailure);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string InputFile::ReadText(int64_t offset, int64_t length) const {
  std::string text(length, '\0');
  ReadAt(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void ReplaceFile(const std::filesystem::path& path,
                 const std::vector<std::span<const std::byte>>& pieces) {
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) FailSystem(error.value(), "create the folder", folder);

  const std::optional<struct stat> old = FileToReplace(path);
  RemoveAbandonedTemporaries(folder);

  std::filesystem::path temporary;
  const Descriptor file = CreateTemporary(folder, old ? 0600 : 0666, temporary);
  if (!file) FailSystem(errno, "write", path);
  bool written = true;
  for (const auto& piece : pieces) written = written && WriteAll(*file, piece);
  if (written && old) CopyPermissions(path, *old, *file);
  if (!written || fsync(*file) != 0 || rename(temporary.c_str(), path.c_str()) != 0) {
    const int code = errno;
    unlink(temporary.c_str());
    FailSystem(code, "write", path);
  }
  // Makes the rename itself durable, where the file system can.
  if (const Descriptor directory{open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)})
    fsync(*directory);
}

}  // namespace oarlock
