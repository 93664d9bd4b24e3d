#include "delivery/destination.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>

#include <sys/stat.h>

#include "base/text.h"
#include "certificate/envelope.h"
#include "certificate/pack.h"
#include "certificate/saved_result.h"
#include "delivery/output.h"
#include "node/snapshot.h"
#include "result/document.h"
#include "system/descriptor.h"
#include "system/files.h"

namespace onpar::cli {
namespace {

struct OutputKind {
  Writes kind;
  std::string_view noun;
  bool (*starts)(std::string_view head);
};

// A verification is a result too, so it comes first.
constexpr auto output_kinds = std::to_array<OutputKind>({
    {Writes::certificate, "a certificate", certificate::looks_like_envelope},
    {Writes::verification, "a verification",
     [](std::string_view head) {
       return looks_like_document(head) && after(head, R"("command")").value_or("").starts_with(R"(: "verify")");
     }},
    {Writes::result, "a result", looks_like_document},
    {Writes::snapshot, "a snapshot", node::looks_like_snapshot},
    {Writes::records, "a list of requests",
     [](std::string_view head) { return head.starts_with(R"({"schema":"onpar.request/)"); }},
    {Writes::fixes, "an export of fixes",
     [](std::string_view head) { return head.starts_with('{') && contains(head.substr(0, 80), R"("onpar.fixes/)"); }},
    {Writes::page, "a report",
     [](std::string_view head) {
       return head.starts_with("<!doctype html>\n") ? contains(head, R"("generator" content="onpar )")
                                                    : head.starts_with("## ") && contains(head, "\n\nonpar ");
     }},
});

std::string_view noun_for(Writes kind) { return std::ranges::find(output_kinds, kind, &OutputKind::kind)->noun; }

/// Its own signer can make a certificate again. Nobody else can.
bool loses_a_signature(const certificate::Envelope& earlier, const Destination& destination) {
  if (destination.key_id.empty()) return false;
  return std::ranges::any_of(earlier.signatures, [&](const certificate::Signature& signature) {
    const certificate::Envelope* kept = destination.envelope;
    return signature.key_id != destination.key_id &&
           (kept == nullptr ||
            std::ranges::count(kept->signatures, signature.bytes, &certificate::Signature::bytes) == 0);
  });
}

Result<void> check_replacing(const Destination& destination) {
  Content content = ONPAR_TRY(open_content(destination.path));
  const std::string_view head = content.head();
  if (trim(head).empty() && !content.truncated()) return {};
  if (contains(head, "PRIVATE KEY-----")) return error("it is a private key");
  const auto* found = std::ranges::find_if(output_kinds, [&](const OutputKind& kind) { return kind.starts(head); });
  if (found == output_kinds.end()) return error("it is not {} that onpar saved", noun_for(destination.kind));
  const bool is_any_result = found->kind == Writes::result || found->kind == Writes::verification;
  if (is_any_result && (destination.kind == Writes::result || destination.kind == Writes::certificate)) return {};
  if (found->kind != destination.kind)
    return error("it is {}, and this is {}", found->noun, noun_for(destination.kind));
  if (found->kind == Writes::certificate &&
      loses_a_signature(ONPAR_TRY(certificate::read_envelope(content)), destination))
    return error("it is a certificate that another key signed");
  return {};
}

std::filesystem::path resolved(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

Result<certificate::Statement> statement_in(const std::string& path) {
  Content content = ONPAR_TRY(open_content(path));
  return certificate::read_statement(ONPAR_TRY(certificate::read_envelope(content)));
}

/// A folder that `accept` or `tune` signed whole, and not one in which a user merely keeps a certificate.
bool is_signed_pack(const std::filesystem::path& folder) {
  const std::string path = folder / certificate::pack_certificate;
  if (!is_regular_file(path)) return false;
  const Result<certificate::Statement> statement = statement_in(path);
  if (!statement) return false;
  const std::string& command = statement->result.outcome().command;
  if (command != "accept" && command != "tune") return false;
  std::set<std::string> bound{std::string(certificate::pack_certificate)};
  for (const certificate::Subject& subject : statement->subjects)
    bound.insert(subject.name.substr(0, subject.name.find('/')));
  std::error_code ignored;
  int64_t files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (!bound.contains(entry.path().filename())) return false;
    ++files;
  }
  return files > 2;  // More than a result and its certificate.
}

/// One file more in a pack, or one changed, and it no longer verifies.
Result<void> check_outside_packs(const std::string& path) {
  for (std::filesystem::path folder = resolved(path); folder.has_relative_path();) {
    folder = folder.parent_path();
    if (is_signed_pack(folder)) {
      return error("{}: {} is a signed pack, which would no longer verify, so nothing was saved in it", path,
                   folder.string());
    }
  }
  return {};
}

/// What took a cluster's time to measure gives way only to the same measurement.
Result<void> check_keeps_measurement(const std::string& path, std::string_view command) {
  if (!is_regular_file(path)) return {};
  Content content = ONPAR_TRY(open_content(path));
  const Result<certificate::SavedResult> earlier = certificate::read_saved_result(content);
  const std::string measured_by = earlier ? earlier->document.outcome().command : "";
  constexpr std::array measuring{"accept", "audit", "bench", "load", "port", "prove", "tune"};
  if (measured_by == command || std::ranges::count(measuring, measured_by) == 0) return {};
  return error(
      "{}: it holds what onpar {} measured, so nothing was saved over it. Name another file, or remove this one", path,
      measured_by);
}

/// What a user must not lose, though tune and accept may replace it in a folder of their own.
Result<void> check_named_file(const Command& command, const Arguments& arguments, const Flag& flag,
                              const std::string& path) {
  if (is_standard_output(path)) return {};
  const bool adds_a_signature =
      flag.writes == Writes::certificate && is_same_file(path, arguments.value("RESULT").value_or(""));
  if (!adds_a_signature) ONPAR_TRY(check_outside_packs(path));
  if (flag.writes != Writes::result || flag.name != output_flag.name) return {};
  return check_keeps_measurement(path, command.name);
}

Result<void> write_to(std::FILE* stream, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0) return {};
  return error("cannot write to standard {}: {}", stream == stdout ? "output" : "error", system_reason());
}

}  // namespace

bool is_standard_output(const std::string& path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1";
}

Result<void> print(std::string_view text) { return write_to(stdout, text); }

Result<void> show(const Arguments& arguments, std::string_view text) {
  return write_to(arguments.saves_to_standard_output ? stderr : stdout, text);
}

Result<void> Destination::check() const {
  if (is_standard_output(path)) return {};
  if (path.empty() || is_folder(path)) return error("cannot write '{}': it must name a file", path);
  struct stat file{};
  const bool exists = stat(path.c_str(), &file) == 0;
  if (exists && access(path.c_str(), W_OK) != 0) return error("cannot write {}: {}", path, system_reason());
  if (!exists && lstat(path.c_str(), &file) == 0)
    return error("cannot write {}: it is a link that leads nowhere", path);
  if (exists && !S_ISREG(file.st_mode)) return {};
  const std::string folder = resolved(path).parent_path();
  if (!is_folder(folder)) return error("cannot write {}: {} is not a folder", path, folder);
  if (access(folder.c_str(), W_OK) != 0) return error("cannot write {}: {}", path, system_reason());
  if (!exists) return {};

  if (std::ranges::any_of(inputs, [&](const std::string& input) { return is_same_file(path, input); }))
    return error("{}: it is one of the inputs, so nothing was saved over it", path);
  const Result<void> replaceable = check_replacing(*this);
  if (replaceable) return {};
  return error("{}: {}, so nothing was saved over it. Name another file, or remove this one", path,
               replaceable.error().message);
}

Result<void> Destination::write(std::string_view bytes) const {
  return write_pieces([&] { return std::exchange(bytes, {}); });
}

Result<void> Destination::write_pieces(const std::function<std::string_view()>& next_piece) const {
  ONPAR_TRY(check());
  if (!is_standard_output(path)) return write_file_in_pieces(path, next_piece);
  for (std::string_view piece; !(piece = next_piece()).empty();) ONPAR_TRY(print(piece));
  return {};
}

Result<void> check_destinations(const Command& command, Arguments& arguments) {
  std::vector<std::filesystem::path> taken;
  for (const Flag& flag : command.flags) {
    const std::optional<std::string> path = arguments.value(flag.name);
    if (flag.writes == Writes::signature && path && !arguments.has(output_flag.name))
      return error("{} needs -o FILE, for the certificate", flag.name);
    if (flag.writes == Writes::nothing || flag.writes == Writes::signature || !path) continue;

    Destination destination{*path, flag.writes};
    if (flag.writes == Writes::result && arguments.has(sign_flag.name)) {
      destination.kind = Writes::certificate;
      destination.key_id = ONPAR_TRY(signing_key_id(arguments));
    }
    if (flag.writes == Writes::verification && arguments.has("--page")) destination.kind = Writes::page;
    for (const Flag& other : command.flags) {
      // `sign` may replace a certificate by itself with one more signature.
      const bool may_be_replaced = flag.writes == Writes::certificate && !other.name.starts_with('-');
      if ((other.writes != Writes::nothing && other.writes != Writes::signature) || may_be_replaced) continue;
      std::ranges::copy(arguments.values(other.name), std::back_inserter(destination.inputs));
    }
    ONPAR_TRY(destination.check());
    ONPAR_TRY(check_named_file(command, arguments, flag, *path));

    const std::filesystem::path place = is_standard_output(*path) ? "-" : resolved(*path);
    if (place != "/dev/null" && std::ranges::count(taken, place) > 0)
      return error("{} {}: this call already uses that file", flag.name, *path);
    taken.push_back(place);
    arguments.saves_to_standard_output |= is_standard_output(*path);
  }
  return {};
}

}  // namespace onpar::cli
