#include "operators/interchange/paddle/program.h"

#include <array>
#include <cmath>
#include <limits>

namespace oarlock::paddle {

void Attribute::Add(int64_t integer) {
  integers.push_back(integer);
  numbers.push_back(static_cast<double>(integer));
}

// "To the end" is often written as the largest integer, which a double rounds up.
void Attribute::Add(double number) {
  using Limits = std::numeric_limits<int64_t>;
  integers.push_back(std::abs(number) < 0x1p63 ? static_cast<int64_t>(number)
                     : number < 0              ? -Limits::max()
                                               : Limits::max());
  numbers.push_back(number);
}

int64_t DTypeNumber(std::string_view name) {
  struct Spelling {
    std::string_view full;
    std::string_view brief;
    int64_t number;
  };
  constexpr std::array<Spelling, 12> kSpellings = {{{"bool", "bool", 0},
                                                    {"int16", "i16", 1},
                                                    {"int32", "i32", 2},
                                                    {"int64", "i64", 3},
                                                    {"float16", "f16", 4},
                                                    {"float32", "f32", 5},
                                                    {"float64", "f64", 6},
                                                    {"uint8", "ui8", 20},
                                                    {"int8", "i8", 21},
                                                    {"bfloat16", "bf16", 22},
                                                    {"complex64", "c64", 23},
                                                    {"complex128", "c128", 24}}};
  for (const Spelling& spelling : kSpellings) {
    if (name == spelling.full || name == spelling.brief) return spelling.number;
  }
  return -1;
}

}  // namespace oarlock::paddle
