#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tune/search.h"

namespace onpar::tune {

inline constexpr std::string_view workers_setting = "ONPAR_WORKERS";
inline constexpr std::string_view screening_setting = "ONPAR_SCREENING";
inline constexpr std::string_view compile_setting = "ONPAR_COMPILE";

/// A change to what a PyTorch or JAX job computes with, made from outside its script.
struct JobChange {
  /// What it touches, which decides when it is tried and for how long.
  enum class Kind : uint8_t {
    host,     ///< Nothing inside the model, so it can also be tried on a compiled one.
    pauses,   ///< The loader or the collector, whose waits only many steps show.
    kernels,  ///< A compiled model would have to be compiled again.
    start,    ///< It takes effect only in a new process.
    compile,
    graphs,
  };

  std::string_view name;
  std::string_view value;  ///< Empty if it depends on the machine.
  Tier tier = Tier::exact;
  Kind kind = Kind::host;
  std::string_view needs;  ///< Traits of the job, all of them.
  std::string_view cures;  ///< The findings and remedies whose gain in the replay predicts its own.
  std::string_view code;   ///< The same as an edit of the script. {} is the value.
  std::string_view xla_flags;

  [[nodiscard]] Change change() const { return {std::string(name), std::string(value)}; }
};

/// Within a tier, those that are likelier to alter the losses come later.
std::span<const JobChange> job_changes();

/// Null for any other setting.
const JobChange* job_change(const Change& change);

bool is_made_by_module(std::string_view setting);

}  // namespace onpar::tune
