#include "cli/output.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/json.h"
#include "base/text.h"
#include "certificate/evidence.h"
#include "certificate/origin.h"
#include "certificate/pack.h"
#include "result/document.h"
#include "system/descriptor.h"
#include "system/environment.h"
#include "system/files.h"

namespace onpar::cli {
namespace {

bool holds_private_key(const std::string& path) {
  if (!is_regular_file(path)) return false;
  const Result<Content> content = open_content(path);
  return content && content->head().starts_with("-----BEGIN") && contains(content->head(), "PRIVATE KEY-----");
}

Result<certificate::Envelope> signed_now(const Json& document, const std::string& key_path, const std::string& pack) {
  const certificate::PrivateKey key = ONPAR_TRY(certificate::load_private_key(key_path));
  certificate::Circumstances circumstances{.measured_on = certificate::measuring_host(document)};
  ONPAR_TRY(certificate::bind_evidence(document, "", {}, circumstances));
  if (!pack.empty()) {
    std::error_code ignored;  // A relative name would be looked for in the pack.
    for (certificate::Subject& input : circumstances.evidence)
      input.name = std::filesystem::absolute(input.name, ignored);
    ONPAR_TRY(certificate::bind_pack(pack, circumstances));
  }
  certificate::Envelope envelope = ONPAR_TRY(about("cannot sign the result", make_envelope(document, circumstances)));
  ONPAR_TRY(certificate::add_signature(envelope, key));
  return envelope;
}

}  // namespace

report::TerminalStyle terminal_style() {
  const std::optional<int> columns = terminal_columns();
  if (!columns) return {};
  return {.columns = static_cast<size_t>(std::min(*columns, 120)),
          .colour = !environment_variable("NO_COLOR") && environment_variable("TERM") != "dumb"};
}

Result<void> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return {};
  return error("cannot write to standard output: {}", system_reason());
}

Result<void> check_signing(const Arguments& arguments) {
  const std::optional<std::string> key = arguments.value(sign_flag.name);
  if (!key) return {};
  if (!arguments.has(output_flag.name)) return error("--sign needs -o FILE, for the certificate");
  // A key that comes through a pipe can be read only once.
  const bool is_pipe = access(key->c_str(), F_OK) == 0 && !is_regular_file(*key) && !is_folder(*key);
  if (!is_pipe) ONPAR_TRY(certificate::load_private_key(*key));
  return {};
}

Result<void> write_apart_from(const std::vector<std::string>& others, const std::string& path, std::string_view bytes) {
  if (std::ranges::any_of(others, [&](const std::string& other) { return is_same_file(path, other); })) {
    return error("{}: it is one of the inputs, so nothing was saved over it", path);
  }
  if (holds_private_key(path)) return error("{}: it is a private key, so nothing was saved over it", path);
  return write_file(path, bytes);
}

Result<void> save(const Json& document, const Arguments& arguments, const std::string& pack) {
  const std::optional<std::string> path = arguments.value(output_flag.name);
  if (!path) return check_signing(arguments);
  const std::optional<std::string> key = arguments.value(sign_flag.name);
  std::vector<std::string> inputs = arguments.values(trust_flag.name);
  if (key) inputs.push_back(*key);
  for (const Json& input : array_at(document, "inputs")) {
    if (text_at(input, "kind") != Input::ignored) inputs.push_back(text_at(input, "name"));
  }
  if (!key) return write_apart_from(inputs, *path, json_text(document));

  const Result<certificate::Envelope> envelope = signed_now(document, *key, pack);
  ONPAR_TRY(write_apart_from(inputs, *path, envelope ? certificate::envelope_text(*envelope) : json_text(document)));
  if (!envelope) return error("{}. The result is in {}, unsigned", envelope.error().message, *path);
  std::fprintf(stderr, "Saved certificate %s to %s.\n", certificate::certificate_id(*envelope).c_str(),
               printable(*path).c_str());
  return {};
}

ExitCode exit_code_of(const Json& document) {
  const std::string verdict = text_at(document, "verdict");
  if (verdict == name_of(Verdict::pass)) return ExitCode::pass;
  return verdict == name_of(Verdict::fail) ? ExitCode::fail : ExitCode::unknown;
}

Result<ExitCode> deliver(const Json& document, report::TerminalView view, const Arguments& arguments) {
  // Saved first, in case a closed pipe ends the program; printed even if that failed, so that nothing is lost.
  const Result<void> saved = save(document, arguments);
  const bool as_json = arguments.has(json_flag.name);
  ONPAR_TRY(print(as_json ? json_text(document) : report::terminal_text(document, view, terminal_style())));
  ONPAR_TRY(saved);
  return exit_code_of(document);
}

}  // namespace onpar::cli
