// The one exception type that Oarlock throws, and one-line ways to throw it:
//
//   Require(rank >= 2, "a matrix is needed, not rank ", rank);
//
// A check states only the reason for the failure. A caller that knows the op catches the error and
// adds the op's name, its inputs and the user's line; see Blame in program.h.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace oarlock {

// Each kind becomes the Python exception beside it.
enum class ErrorKind : uint8_t {
  kValue,         // ValueError
  kType,          // TypeError
  kIndex,         // IndexError
  kState,         // RuntimeError
  kFile,          // OSError
  kFileNotFound,  // FileNotFoundError
  kUnsupported,   // NotImplementedError
  kMemory,        // MemoryError
  kInterrupted,   // KeyboardInterrupt
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <class... Parts>
std::string Str(const Parts&... parts) {
  std::ostringstream text;
  // Otherwise running out of memory would silently truncate the text.
  text.exceptions(std::ios::badbit);
  (text << ... << parts);
  return std::move(text).str();
}

// `show(item)` for each item, with commas between.
template <class Range, class Show>
std::string Join(const Range& items, const Show& show) {
  std::ostringstream text;
  const char* separator = "";
  for (const auto& item : items) {
    text << separator << show(item);
    separator = ", ";
  }
  return std::move(text).str();
}

template <class Range>
std::string Join(const Range& items) {
  return Join(items, [](const auto& item) { return item; });
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, Str(parts...));
}

template <class... Parts>
void Require(bool holds, const Parts&... parts) {
  if (!holds) Fail(ErrorKind::kValue, parts...);
}

template <class... Parts>
void RequireType(bool holds, const Parts&... parts) {
  if (!holds) Fail(ErrorKind::kType, parts...);
}

}  // namespace oarlock
