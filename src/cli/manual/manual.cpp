#include "cli/manual/manual.h"

namespace onpar::cli {

std::vector<ManualEntry> manual_entries(std::span<const Command> commands) {
  std::vector<ManualEntry> entries;
  for (const Command& command : commands) {
    if (!is_listed(command)) continue;
    entries.push_back({std::string(command.name), &command});
    for (const ManualEntry& member : manual_entries(command.subcommands)) {
      entries.push_back({fmt::format("{} {}", command.name, member.path), member.command});
    }
  }
  return entries;
}

std::string with_backslashes(std::string_view text, std::string_view characters) {
  std::string escaped;
  for (const char character : text) {
    if (characters.find(character) != std::string_view::npos) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

}  // namespace onpar::cli
