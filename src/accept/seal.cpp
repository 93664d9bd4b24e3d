#include "accept/seal.h"

#include <algorithm>
#include <cstdio>

#include "base/parallel.h"
#include "base/text.h"
#include "certificate/encoding.h"
#include "certificate/origin.h"
#include "certificate/pack.h"
#include "certificate/statement.h"
#include "report/html/pack_page.h"
#include "system/files.h"

namespace onpar::accept {
namespace {

using certificate::Subject;

constexpr std::string_view result_name = "result.json";
constexpr std::string_view report_name = "report.html";
constexpr std::string_view digests_name = "outside.sha256";

/// The files at or under a path, each named by `name` and the rest of its own path.
Result<std::vector<Subject>> subjects_at(const std::string& path, const std::string& name) {
  Words files = is_folder(path) ? ONPAR_TRY(files_under(path)) : Words{path};
  std::erase_if(files, std::not_fn(is_regular_file));
  std::vector<Result<std::string>> digests(files.size());
  parallel_for(files.size(), usable_cpus(), [&](size_t at) { digests[at] = certificate::sha256_of_file(files[at]); });
  std::vector<Subject> subjects;
  subjects.reserve(files.size());
  for (size_t at = 0; at < files.size(); ++at) {
    const size_t skipped = path.size() + (name.empty() ? 1 : 0);
    subjects.push_back({name + files[at].substr(skipped), ONPAR_TRY(std::move(digests[at]))});
  }
  return subjects;
}

Result<std::vector<Subject>> outside_subjects(const Pack& pack, const Words& given) {
  std::vector<Subject> subjects;
  const std::string& raw = pack.raw_folder();
  if (!raw.starts_with(pack.folder() + "/"))
    subjects = ONPAR_TRY(subjects_at(raw, fmt::format("../{}", base_name(raw))));
  for (const std::string& path : given)
    std::ranges::move(ONPAR_TRY(subjects_at(path, path)), std::back_inserter(subjects));
  return subjects;
}

}  // namespace

void unseal(const Pack& pack) {
  for (const std::string_view name : {certificate::pack_certificate, result_name, report_name, digests_name})
    std::remove(pack.path_of(name).c_str());
}

Result<std::string> seal(const Pack& pack, const Json& document, const Words& given,
                         const certificate::PrivateKey* key) {
  ONPAR_TRY(write_file(pack.path_of(result_name), json_text(document)));
  ONPAR_TRY(write_file(pack.path_of(report_name), report::html::pack_page(document, key != nullptr)));
  const std::vector<Subject> outside = ONPAR_TRY(outside_subjects(pack, given));
  std::string digests;
  for (const Subject& subject : outside) digests += fmt::format("{}  {}\n", subject.sha256, printable(subject.name));
  ONPAR_TRY(write_file(pack.path_of(digests_name), digests));
  if (key == nullptr) return "";

  certificate::Circumstances circumstances{.measured_on = certificate::measuring_host(document)};
  for (Subject& subject : ONPAR_TRY(subjects_at(pack.folder(), ""))) {
    if (subject.name == result_name) {
      circumstances.result_file = std::move(subject);
    } else {
      circumstances.evidence.push_back(std::move(subject));
    }
  }
  circumstances.evidence.insert(circumstances.evidence.end(), outside.begin(), outside.end());
  certificate::Envelope envelope = ONPAR_TRY(about("cannot sign the pack", make_envelope(document, circumstances)));
  ONPAR_TRY(certificate::add_signature(envelope, *key));
  ONPAR_TRY(write_file(pack.path_of(certificate::pack_certificate), certificate::envelope_text(envelope)));
  return certificate::certificate_id(envelope);
}

}  // namespace onpar::accept
