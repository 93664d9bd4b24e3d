#include "tune/job/launcher.h"

#include "base/text.h"
#include "embedded/binder.h"
#include "record/job_module.h"
#include "system/command_words.h"
#include "system/files.h"
#include "tune/job/candidates.h"
#include "tune/job/catalogue.h"
#include "tune/stored.h"

namespace onpar::tune {
namespace {

constexpr const char* binder_file = "/libonpar-bind.so";
constexpr std::string_view trial_dir_mark = "{TRIAL_DIR}";
constexpr std::string_view trial_dir_in_quotes = R"('"${TRIAL_DIR:?name the folder for this run}"')";

Settings with_baseline(const JobRequest& request, Settings settings) {
  for (const Knob& knob : request.knobs) settings.emplace(knob.name, knob.values.front());
  return settings;
}

void replace_all(std::string& text, std::string_view mark, std::string_view value) {
  for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at + value.size()))
    text.replace(at, mark.size(), value);
}

/// One shell word, in which only the trial's folder is expanded.
std::string script_word(const std::string& text) {
  std::string word = shell_word(text);  // Braces make it single-quoted.
  replace_all(word, trial_dir_mark, trial_dir_in_quotes);
  return word;
}

}  // namespace

std::string filled_in(std::string text, const JobRequest& request, const Settings& settings,
                      const std::string& trial_dir) {
  Settings values = with_baseline(request, settings);
  values["TRIAL_DIR"] = trial_dir;
  for (const auto& [name, value] : values) {
    const std::string mark = "{" + name + "}";
    // "${NAME}" is for the job's own shell, which finds the same value in its environment.
    for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
      if (at > 0 && text[at - 1] == '$') {
        at += mark.size();
      } else {
        text.replace(at, mark.size(), value);
        at += value.size();
      }
    }
  }
  return text;
}

std::string launcher_text(const JobRequest& request, const Settings& settings, const std::string& folder) {
  std::string text =
      "#!/bin/sh\n# Written by onpar tune. It runs the last line, or the command that it is given.\nset -e\n";
  const auto put_first = [&](std::string_view list, const std::string& path) {
    text += fmt::format("export {0}={1}\"${{{0}:+:${0}}}\"\n", list, shell_word(path));
  };
  Words command = request.command;
  bool needs_module = false;
  for (const auto& [name, value] : with_baseline(request, settings)) {
    if (name == nccl_setting || name.starts_with("host.")) continue;
    const JobChange* known = job_change({name, value});
    if (known != nullptr && !known->xla_flags.empty()) {
      text += fmt::format("export XLA_FLAGS=\"${{XLA_FLAGS:-}} {}\"\n", known->xla_flags);
      continue;
    }
    needs_module |= is_made_by_module(name) || name == screening_setting;
    if (!contains(variable_for(command, name).value_or(""), "{" + name + "}"))
      command = without_variable(std::move(command), name);
    text += value == unset_value ? fmt::format("unset {}\n", name)
                                 : fmt::format("export {}={}\n", name, script_word(value));
    if (name == bind_setting) put_first("LD_PRELOAD", folder + binder_file);
    if (name == bind_setting && !request.root.empty())
      text += fmt::format("export ONPAR_BIND_ROOT={}\n", shell_word(request.root));
  }
  if (needs_module) put_first("PYTHONPATH", folder + "/python");
  // Last, since its rules were measured under its own variables.
  if (const auto tuning = settings.find(std::string(nccl_setting)); tuning != settings.end())
    text += fmt::format(". {}\n", shell_word(tuning->second + "/env.sh"));
  text += "[ $# -eq 0 ] || exec \"$@\"\nexec";
  const std::string placeholder(1, '\0');  // No argument can hold it.
  for (const std::string& word : command) {
    std::string quoted = shell_word(filled_in(word, request, settings, placeholder));
    replace_all(quoted, placeholder, trial_dir_in_quotes);
    text += " " + quoted;
  }
  return text + "\n";
}

Result<void> write_helpers(const std::string& folder) {
  ONPAR_TRY(record::write_changes_module(folder + "/python"));
  return write_file(folder + binder_file, embedded::binder());
}

}  // namespace onpar::tune
