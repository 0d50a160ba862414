#include "framework/flags.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "framework/error.h"
#include "framework/platform/fork.h"

namespace oarlock {
namespace {

constexpr std::array<std::string_view, 5> kIsaNames = {"auto", "avx512", "avx2", "portable",
                                                       "reference"};

struct Flag {
  const char* name;
  std::variant<bool Flags::*, int64_t Flags::*, std::string Flags::*> member;
  std::string_view choices = {};  // The allowed values of a string flag, as in "|a|b|".
};

constexpr std::array kFlags = {
    Flag{"FLAGS_num_threads", &Flags::num_threads},
    Flag{"FLAGS_new_executor_sequential_run", &Flags::new_executor_sequential_run},
    Flag{"FLAGS_jit", &Flags::jit},
    Flag{"FLAGS_jit_perf_map", &Flags::jit_perf_map},
    Flag{"FLAGS_check_nan_inf", &Flags::check_nan_inf},
    Flag{"FLAGS_backward_do_mirror", &Flags::backward_do_mirror},
    Flag{"FLAGS_memory_opt", &Flags::memory_opt},
    Flag{"FLAGS_cublas_allow_tf32", &Flags::cublas_allow_tf32},
    Flag{"FLAGS_cudnn_allow_tf32", &Flags::cudnn_allow_tf32},
    Flag{"FLAGS_cudnn_deterministic", &Flags::cudnn_deterministic},
    Flag{"FLAGS_new_executor_use_cuda_graph", &Flags::new_executor_use_cuda_graph},
    Flag{"FLAGS_distributed_timeout", &Flags::distributed_timeout},
    Flag{"FLAGS_cpu_isa", &Flags::cpu_isa, "|auto|avx512|avx2|portable|reference|"},
};

void Parse(const Flag& flag, const std::string& text, bool& value) {
  const bool on = text == "1" || text == "true";
  Require(on || text == "0" || text == "false", flag.name, " must be true or false, not '", text,
          "'");
  value = on;
}

void Parse(const Flag& flag, const std::string& text, int64_t& value) {
  int64_t number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number);
  Require(parsed.ec == std::errc() && parsed.ptr == end && number >= 0, flag.name,
          " must be a whole number from 0, not '", text, "'");
  value = number;
}

void Parse(const Flag& flag, const std::string& text, std::string& value) {
  Require(text.find('|') == std::string::npos &&
              flag.choices.find(Str('|', text, '|')) != std::string_view::npos,
          flag.name, " must be one of ", flag.choices.substr(1, flag.choices.size() - 2), ", not '",
          text, "'");
  value = text;
}

void Assign(Flags& flags, const Flag& flag, std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  std::visit([&](auto member) { Parse(flag, lower, flags.*member); }, flag.member);
}

const Flag& Named(std::string_view name) {
  for (const Flag& flag : kFlags) {
    if (name == flag.name) return flag;
  }
  Fail(ErrorKind::kValue, "there is no flag '", name, "'; the flags are ",
       Join(kFlags, [](const Flag& flag) { return flag.name; }));
}

Flags& Table() {
  static Flags table = [] {
    Flags flags;
    for (const Flag& flag : kFlags) {
      const char* text = std::getenv(flag.name);
      if (text != nullptr && *text != '\0') Assign(flags, flag, text);
    }
    return flags;
  }();
  return table;
}

}  // namespace

std::string_view Name(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }

Isa Flags::isa() const {
  return static_cast<Isa>(std::ranges::find(kIsaNames, cpu_isa) - kIsaNames.begin());
}

Flags CurrentFlags() {
  const auto lock = LockTables();
  return Table();
}

FlagValue GetFlag(std::string_view name) {
  const Flags flags = CurrentFlags();
  return std::visit([&](auto member) { return FlagValue(flags.*member); }, Named(name).member);
}

void SetFlag(std::string_view name, std::string_view text) {
  const auto lock = LockTables();
  Assign(Table(), Named(name), text);
}

}  // namespace oarlock
