// Names and source lines come from files, and may hold any bytes.
#pragma once

#include <string>
#include <string_view>

namespace oarlock {

// The same text, with \xNN for each byte that is not UTF-8 or is of a control character. So it
// stays on its line, cannot steer a terminal, and can be a string of Python's.
std::string Printable(std::string_view text);

}  // namespace oarlock
