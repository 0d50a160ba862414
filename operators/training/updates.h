// The signature that every optimizer's update op has:
//
//   (parameter, gradient, learning rate, step, states...) -> (parameter, states...)
//
// The learning rate is a float64 scalar. The step is an int64 scalar that counts from 1.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "framework/registry.h"

namespace oarlock {

// What an update does to the rows whose gradient is 0.
enum class IdleRows : uint8_t { kStay, kChange };

// Returns nothing unless the op is an update with states that works on each element alone.
std::optional<IdleRows> IdleRowsOf(const OpDef& def, const Attrs& attrs);

}  // namespace oarlock

namespace oarlock::update_input {

inline constexpr size_t kParameter = 0;
inline constexpr size_t kGradient = 1;
inline constexpr size_t kRate = 2;
inline constexpr size_t kStep = 3;
inline constexpr size_t kFirstState = 4;

}  // namespace oarlock::update_input
