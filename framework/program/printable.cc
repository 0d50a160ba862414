#include "framework/program/printable.h"

#include <array>
#include <bit>
#include <cstdint>

namespace oarlock {
namespace {

// The length in bytes of the first character, or 0 if it is a control character or not valid UTF-8.
size_t PrintableLength(std::string_view text) {
  const auto first = static_cast<uint8_t>(text.front());
  const size_t length = std::countl_one(first);
  if (length == 0) return first >= ' ' && first != 0x7F ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = (code << 6) | (next & 0x3F);
  }
  // The lowest printable code point for each encoded length. A lower one is an overlong encoding or
  // a control character.
  constexpr std::array<uint32_t, 5> kLowest = {0, 0, 0xA0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return code >= kLowest[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string printable;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    const auto byte = static_cast<uint8_t>(text.front());
    printable += length > 0 ? std::string(text.substr(0, length))
                            : std::string{'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    text.remove_prefix(length > 0 ? length : 1);
  }
  return printable;
}

}  // namespace oarlock
