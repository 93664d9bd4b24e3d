#include "tune/job/launcher.h"

#include "base/text.h"
#include "embedded/onpar_bind_py.h"
#include "embedded/onpar_prefetch_py.h"
#include "embedded/sitecustomize_py.h"
#include "system/files.h"
#include "tune/job/candidates.h"
#include "tune/stored.h"

namespace onpar::tune {
namespace {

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

std::string launcher_text(const JobRequest& request, const Settings& settings, const std::string& python_folder) {
  std::string text =
      "#!/bin/sh\n# Written by onpar tune job. It runs the job, or the command that it is given.\nset -e\n";
  for (const auto& [name, value] : with_baseline(request, settings)) {
    if (name == nccl_setting) {
      text += fmt::format(". {}\n", shell_word(value + "/env.sh"));
    } else if (!name.starts_with("host.")) {
      text += fmt::format("export {}={}\n", name, script_word(value));
    }
  }
  if (settings.contains(std::string(prefetch_setting)) || settings.contains(std::string(bind_setting)))
    text += fmt::format("export PYTHONPATH={}\"${{PYTHONPATH:+:$PYTHONPATH}}\"\n", shell_word(python_folder));
  text += "[ $# -eq 0 ] || exec \"$@\"\nexec";
  const std::string placeholder(1, '\0');  // No argument can hold it.
  for (const std::string& word : request.command) {
    std::string quoted = shell_word(filled_in(word, request, settings, placeholder));
    replace_all(quoted, placeholder, trial_dir_in_quotes);
    text += " " + quoted;
  }
  return text + "\n";
}

Result<void> write_python_modules(const std::string& folder) {
  ONPAR_TRY(make_folder(folder));
  ONPAR_TRY(write_file(folder + "/onpar_bind.py", embedded::onpar_bind_py()));
  ONPAR_TRY(write_file(folder + "/onpar_prefetch.py", embedded::onpar_prefetch_py()));
  return write_file(folder + "/sitecustomize.py", embedded::sitecustomize_py());
}

}  // namespace onpar::tune
