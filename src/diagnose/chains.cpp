#include "diagnose/chains.h"

#include "base/json.h"
#include "base/json_values.h"
#include "base/text.h"
#include "diagnose/clues.h"
#include "diagnose/explanations.h"
#include "diagnose/links.h"

namespace onpar::diagnose {
namespace {

constexpr int urgency_if_linked = -1;
constexpr int urgency_if_not = -2;

bool is_among(std::string_view id, std::string_view ids) { return std::ranges::count(words(ids), id) > 0; }

bool is_on(const Clue& clue, const std::string& host) {
  return std::ranges::any_of(clue.hosts, [&](const std::string& each) { return is_same_host(each, host); });
}

bool share_a_node(const Clue& first, const Clue& second) {
  return first.hosts.empty() || second.hosts.empty() ||
         std::ranges::any_of(first.hosts, [&](const std::string& host) { return is_on(second, host); });
}

bool is_symptom(const Finding& finding) {
  return finding.id.starts_with("step.") && finding.id != "step.shift" &&
         (finding.cost || finding.id == unexplained.id);
}

/// Whether one of the symptom's chains already has this finding among its settings.
bool is_named_for(const Finding& symptom, const Finding& setting, std::span<const Chain> chains) {
  return std::ranges::any_of(chains, [&](const Chain& chain) {
    return std::ranges::count(chain.symptoms, symptom.id, &Finding::id) > 0 &&
           std::ranges::count(chain.settings, setting.id, &Finding::id) > 0;
  });
}

std::string trial_call(std::string_view id) {
  const std::optional<std::string_view> flags = trial_of(id);
  return flags ? fmt::format("onpar tune job {}{}-- JOB", *flags, flags->empty() ? "" : " ") : "";
}

class Joiner {
 public:
  Joiner(const Sides& sides, std::vector<Finding> findings) : sides_(sides), clues_(clues_in_traces(sides)) {
    for (Finding& finding : findings) {
      const bool is_clue =
          finding.status <= Status::warn &&
          (finding.id.starts_with("nccl.") || finding.id.starts_with("profile.") || finding.id.starts_with("iommu."));
      if (is_clue) {
        clues_.push_back({std::move(finding)});
      } else {
        (is_symptom(finding) ? symptoms_ : others_).push_back(std::move(finding));
      }
    }
    std::ranges::move(clues_on_nodes(sides), std::back_inserter(clues_));
    is_linked_.resize(clues_.size());
    std::ranges::stable_sort(symptoms_, std::greater(), [](const Finding& it) {
      return it.cost ? it.cost->ms_per_step.value_or(it.cost->percent.value_or(0)) : 0;
    });
  }

  std::vector<Chain> chains() {
    std::vector<Chain> all;
    std::map<const Clue*, size_t> by_signal;
    for (const Finding& symptom : symptoms_) {
      bool is_explained = false;
      for (const Link& link : links()) {
        const Clue* signal = signal_for(link, symptom);
        if (signal == nullptr) continue;
        is_explained = true;
        if (by_signal.contains(signal)) {
          all[by_signal[signal]].symptoms.push_back(symptom);
        } else if (!is_named_for(symptom, signal->finding, all)) {
          by_signal[signal] = all.size();
          all.push_back(chain_of(symptom, *signal, link));
        }
      }
      if (is_explained) continue;
      if (std::optional<Chain> chain = symptom.id == "step.straggler" ? straggler_chain(symptom) : std::nullopt) {
        all.push_back(*std::move(chain));
      } else if (symptom.id != unexplained.id) {
        all.push_back({.symptoms = {symptom},
                       .trial = trial_call(symptom.id),
                       .next = std::string(next_evidence_for(symptom.id))});
      }
    }
    return all;
  }

  std::vector<Finding> findings() && {
    std::vector<Finding> all = std::move(others_);
    for (size_t index = 0; index < clues_.size(); ++index) {
      Finding& finding = clues_[index].finding;
      const bool is_broken = finding.status == Status::fail && finding.urgency > 0;
      if (!is_broken && !symptoms_.empty()) finding.urgency = is_linked_[index] ? urgency_if_linked : urgency_if_not;
      if (!is_broken && symptoms_.empty() && !clues_[index].hosts.empty()) finding.urgency = urgency_if_not;
      const bool is_finding = clues_[index].is_listed || (is_linked_[index] && !finding.id.starts_with("trace."));
      if (is_finding) all.push_back(std::move(finding));
    }
    all.insert(all.begin(), symptoms_.begin(), symptoms_.end());
    sort_findings(all);
    return all;
  }

 private:
  /// Null unless the link holds. With no trace, the gap itself is the symptom of any signal.
  [[nodiscard]] const Clue* signal_for(const Link& link, const Finding& symptom) const {
    const bool is_bare_gap = symptom.id == unexplained.id && !symptom.cost;
    if (!is_bare_gap && !is_among(symptom.id, link.symptoms)) return nullptr;
    for (const std::string_view id : words(link.signals)) {
      const auto clue = std::ranges::find_if(clues_, [&](const Clue& each) { return each.finding.id == id; });
      if (clue != clues_.end()) return &*clue;
    }
    return nullptr;
  }

  const Finding& use(const Clue& clue) {
    is_linked_[&clue - clues_.data()] = true;
    return clue.finding;
  }

  Chain chain_of(const Finding& symptom, const Clue& signal, const Link& link) {
    Chain chain{{symptom}, use(signal)};
    for (const std::string_view id : words(link.settings)) {
      for (Clue& clue : clues_) {
        if (clue.finding.id != id || &clue == &signal || !share_a_node(clue, signal)) continue;
        // Of several suspects, only the first is held to explain a missed bar.
        const bool is_first = std::ranges::none_of(clues_, [&](const Clue& it) {
          return is_linked_[&it - clues_.data()] && it.finding.status == Status::fail && !it.hosts.empty();
        });
        if (symptom.status == Status::fail && chain.settings.empty() && is_first &&
            clue.finding.status != Status::fail) {
          clue.finding.status = Status::fail;
          clue.finding.urgency = urgency_if_linked;
        }
        chain.settings.push_back(use(clue));
      }
    }
    if (chain.settings.empty()) chain.next = link.if_no_setting;
    chain.trial = trial_call(chain.suspect().id);
    return chain;
  }

  /// Whatever shows on the late rank's node and not on most of the others.
  std::optional<Chain> straggler_chain(const Finding& symptom) {
    if (sides_.run.jobs.empty()) return std::nullopt;
    const std::vector<trace::Rank>& ranks = sides_.run.jobs.front().ranks;
    const auto rank = std::ranges::find(ranks, symptom.subject, &trace::Rank::label);
    const size_t nodes = std::max(sides_.run.files.nodes.size(), sides_.run.files.samples.size());
    if (rank == ranks.end() || rank->machine.host.empty() || nodes < 2) return std::nullopt;
    const std::string& host = rank->machine.host;

    std::vector<Finding> found;
    for (const Clue& clue : clues_) {
      if (clue.is_listed && is_on(clue, host) && 2 * clue.hosts.size() <= nodes) found.push_back(use(clue));
    }
    if (const std::optional<Clue> differences = differences_of(host, sides_.run)) found.push_back(differences->finding);
    if (found.empty()) return std::nullopt;
    Chain chain{{symptom}, found.front(), {found.begin() + 1, found.end()}};
    chain.trial = trial_call(chain.suspect().id);
    return chain;
  }

  const Sides& sides_;
  std::vector<Finding> symptoms_;
  std::vector<Finding> others_;
  std::vector<Clue> clues_;
  std::vector<bool> is_linked_;  // By clue.
};

Json link_json(const Finding& finding) {
  Json json{{"id", finding.id}, {"subject", finding.subject}, {"summary", finding.summary}};
  if (finding.cost && finding.cost->ms_per_step) json["ms_per_step"] = rounded(*finding.cost->ms_per_step, 4);
  json["sources"] = Json::array();
  for (const Evidence& evidence : finding.evidence) {
    if (std::count(json["sources"].begin(), json["sources"].end(), evidence.source) == 0)
      json["sources"].push_back(evidence.source);
  }
  return json;
}

Json links_json(std::span<const Finding> findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) list.push_back(link_json(finding));
  return list;
}

}  // namespace

std::vector<Chain> join(const Sides& sides, std::vector<Finding>& findings) {
  Joiner joiner(sides, std::move(findings));
  std::vector<Chain> chains = joiner.chains();
  findings = std::move(joiner).findings();
  return chains;
}

Json chains_json(std::span<const Chain> chains) {
  Json list = Json::array();
  for (const Chain& chain : chains) {
    list.push_back({{"standing", chain.signal ? "suspect" : "open"},
                    {"symptoms", links_json(chain.symptoms)},
                    {"signal", chain.signal ? link_json(*chain.signal) : Json()},
                    {"settings", links_json(chain.settings)},
                    {"fix", chain.suspect().fix.empty() ? chain.symptoms.front().fix : chain.suspect().fix},
                    {"trial", text_or_null(chain.trial)},
                    {"next", text_or_null(chain.next)}});
  }
  return list;
}

}  // namespace onpar::diagnose
