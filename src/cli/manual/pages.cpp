#include "base/text.h"
#include "cli/manual/manual.h"
#include "cli/overview.h"
#include "result/document.h"

namespace onpar::cli {
namespace {

/// "--key PUB", "RUN...".
std::string spelling_of(const Flag& flag) {
  return fmt::format("{}{}{}{}", flag.name, flag.value_name.empty() ? "" : " ", flag.value_name,
                     flag.takes == Takes::many ? "..." : "");
}

std::string meaning_of(const Flag& flag) {
  const bool may_repeat = flag.takes == Takes::one_each_time;
  return fmt::format("{}{}{}", flag.help, flag.help.ends_with('.') ? "" : ".", may_repeat ? " May be repeated." : "");
}

std::string synopsis_of(const ManualEntry& entry) {
  if (!entry.command->subcommands.empty()) return fmt::format("onpar {} COMMAND", entry.path);
  std::string required;
  std::string optional;
  std::string positional;
  for (const Flag& flag : entry.command->flags) {
    if (is_positional(flag)) {
      const std::string words = (is_job(flag) ? "-- " : "") + spelling_of(flag);
      positional += flag.required ? " " + words : " [" + words + "]";
    } else if (flag.required) {
      required += " " + spelling_of(flag);
    } else {
      optional = " [FLAGS]";
    }
  }
  return fmt::format("onpar {}{}{}{}", entry.path, required, optional, positional);
}

/// One line, which troff neither obeys nor beautifies, so that it can be pasted into a shell.
std::string roff_line(std::string_view text) {
  std::string line = text.starts_with('.') ? "\\&" : "";
  for (const char character : text) {
    switch (character) {
      case '\\':
        line += "\\e";
        break;
      case '-':
        line += "\\-";
        break;
      case '\'':
        line += "\\(aq";
        break;
      case '`':
        line += "\\(ga";
        break;
      case '~':
        line += "\\(ti";
        break;
      case '^':
        line += "\\(ha";
        break;
      default:
        line += character;
    }
  }
  return line;
}

std::string roff_examples(std::string_view examples) {
  std::string text = ".nf\n";
  for (const std::string_view line : split(examples, '\n')) text += roff_line(line) + "\n";
  return text + ".fi\n";
}

std::string roff_section(const ManualEntry& entry) {
  std::string text = fmt::format(".SS {}\n{}.\n", roff_line(synopsis_of(entry)), roff_line(entry.command->summary));
  if (!entry.command->subcommands.empty()) return text;
  for (const Flag& flag : entry.command->flags) {
    text += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff_line(spelling_of(flag)), roff_line(meaning_of(flag)));
  }
  return text + ".PP\nExamples:\n" + roff_examples(entry.command->examples);
}

/// Text for a table's cell, in which only `code` keeps its meaning.
std::string markdown_cell(std::string_view text) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(text, '`')) {
    parts.push_back(with_backslashes(part, parts.size() % 2 == 0 ? "\\|*<[" : "|"));
  }
  return join(parts, "`");
}

std::string markdown_section(const ManualEntry& entry) {
  std::string text = fmt::format("\n## {}\n\n{}.\n\n```\n{}\n```\n", entry.path, markdown_cell(entry.command->summary),
                                 synopsis_of(entry));
  if (!entry.command->flags.empty()) text += "\n| Argument | Meaning |\n|---|---|\n";
  for (const Flag& flag : entry.command->flags) {
    text += fmt::format("| {} | {} |\n", markdown_cell("`" + spelling_of(flag) + "`"), markdown_cell(meaning_of(flag)));
  }
  return text;
}

}  // namespace

std::string man_page(std::span<const Command> commands) {
  std::string text = fmt::format(R"(.TH ONPAR 1 "" "onpar {}" "User Commands"
.nh
.ad l
.SH NAME
onpar \- find the time that a GPU cluster loses
.SH SYNOPSIS
.B onpar
COMMAND [FLAGS] [ARGUMENTS]
.br
.B onpar
\-\-version
.SH DESCRIPTION
{}
Every command takes \fB\-\-help\fR.
.SH COMMANDS
)",
                                 program_version(), roff_line(program_summary));
  for (const ManualEntry& entry : manual_entries(commands)) text += roff_section(entry);
  return text + fmt::format(R"(.SH EXIT STATUS
{}
.SH EXAMPLES
{}.SH FILES
Under the prefix of the installation, such as /usr:
.TP
.I share/doc/onpar/docs
A page for each command.
.TP
.I share/onpar/examples
Traces and briefs to try the commands on.
)",
                            roff_line(exit_codes), roff_examples(program_examples));
}

std::string flag_reference(std::span<const Command> commands) {
  std::string text = fmt::format(
      "# Flags\n\nWritten by `onpar manual markdown`. Every command also takes `--help`, which adds examples.\n\n"
      "Exit codes: {}\n\n",
      exit_codes);
  std::vector<std::string> links;
  for (const Command& command : commands) {
    if (is_listed(command)) links.push_back(fmt::format("[{0}](#{0})", command.name));
  }
  text += join(links, ",\n") + "\n";
  for (const ManualEntry& entry : manual_entries(commands)) text += markdown_section(entry);
  return text;
}

}  // namespace onpar::cli
