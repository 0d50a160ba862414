// Names and source lines come from files, and may hold any bytes.
#pragma once

#include <string>
#include <string_view>

namespace oarlock {

// Returns the text with \xNN for each byte that is not valid UTF-8 or belongs to a control
// character. The result stays on one line, cannot control a terminal, and is a valid Python string.
std::string Printable(std::string_view text);

}  // namespace oarlock
