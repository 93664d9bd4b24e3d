#pragma once

#include <string_view>

namespace onpar::cli {

inline constexpr std::string_view program_summary =
    "onpar finds the time that a GPU job or cluster loses, wins it back, and proves it.";

inline constexpr std::string_view program_examples =
    "  onpar diagnose slow.json.gz --reference good.json.gz\n"
    "  onpar explain step.launch-bound\n"
    "  onpar diagnose --help";

inline constexpr std::string_view exit_codes =
    "0 pass, 1 fail, 2 the call or its input was wrong, 3 it could not be decided.";

}  // namespace onpar::cli
