#include <algorithm>
#include <iterator>
#include <vector>

#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"
#include "fabric/fabric.h"
#include "fabric/inspector.h"
#include "fabric/job_nodes.h"
#include "fabric/log_rules.h"
#include "fabric/log_summary.h"
#include "fabric/observations.h"
#include "fabric/peer_rules.h"
#include "fabric/reference.h"
#include "fabric/run_rules.h"
#include "result/finding.h"

namespace onpar::fabric {
namespace {

/// What the evidence holds already.
struct Given {
  bool has_peers = false;
  bool has_log = false;       ///< At NCCL_DEBUG=INFO.
  bool has_channels = false;  ///< Those between nodes too, if there are several.
  bool crosses_nodes = false;
  std::vector<std::string> slow_paths;
};

Given given_in(const std::vector<Finding>& findings, const Observations& side, bool has_peers) {
  const auto crosses = [](const CollectiveRun& run) { return run.nodes > 1; };
  Given given{.has_peers = has_peers,
              .crosses_nodes = !side.tables.empty() || std::ranges::any_of(side.runs, crosses) ||
                               std::ranges::any_of(side.logs, &DebugLog::spans_nodes)};
  for (const DebugLog& log : side.logs) {
    given.has_log |= log.ranks > 0 || !log.networks.empty() || !log.transports.empty();
    for (const auto& [name, count] : log.transports)
      given.has_channels |= !given.crosses_nodes || name.starts_with("NET/") || log.saw(Sign::mnnvl_on);
  }
  for (const Finding& finding : findings) {
    if (costs_bandwidth(finding.id)) given.slow_paths.push_back(finding.id);
  }
  return given;
}

std::string advice_on_bandwidth(const Given& given) {
  if (!given.slow_paths.empty())
    return fmt::format("NCCL's log shows a slower path: put {} right, and measure again.", listed(given.slow_paths));
  std::string advice = "Run again with NCCL_DEBUG=INFO and diagnose that log, which shows a wrong transport.";
  if (given.has_log) {
    advice = given.has_channels ? "The transports in NCCL's log are right."
                                : "NCCL's log shows no wrong transport, but lacks the ranks' lines on their channels.";
    advice +=
        given.crosses_nodes
            ? " Check every node with `onpar audit` for what NCCL cannot see: ACS, ATS, and links that trained "
              "low. On RoCE, try more queue pairs (NCCL_IB_QPS_PER_CONNECTION=4), and NCCL_IB_ECE_ENABLE=0."
            : " Check the node with `onpar audit` for what NCCL cannot see: ACS, clocks, and links that are down.";
  }
  if (given.crosses_nodes && !given.has_peers)
    advice += " Then test each node alone and pairs with alltoall, and diagnose the folder.";
  return advice;
}

/// Gives each finding without a fix its next step, which never asks for evidence that was given. `has_peers` says that
/// nodes or pairs were compared.
void advise(std::vector<Finding>& findings, const Observations& given, bool has_peers) {
  const Given known = given_in(findings, given, has_peers);
  for (Finding& finding : findings) {
    if (!finding.fix.empty()) continue;
    if (finding.id == "nccl.low-bandwidth") {
      finding.fix = advice_on_bandwidth(known);
    } else if (finding.id == "nccl.run-failed" && finding.variant == "warned") {
      finding.fix = "Put right what NCCL warned of, and run it again.";
    } else if (finding.id == "nccl.run-failed" && known.has_log) {
      finding.fix = "Find the rank whose log ends first, and check its node with `onpar audit`.";
    } else {
      finding.fix = std::ranges::find(explanations(), finding.id, &Explanation::id)->fix;
    }
  }
}

void append(std::vector<Finding>& findings, std::vector<Finding> more) {
  std::ranges::move(more, std::back_inserter(findings));
}

const Finding* first_with(const std::vector<Finding>& findings, std::string_view id, Status status) {
  const auto found = std::ranges::find_if(findings, [&](const Finding& f) { return f.id == id && f.status == status; });
  return found == findings.end() ? nullptr : &*found;
}

/// Keeps a folder of runs readable: past a few findings of one kind, the rest become evidence of the first.
std::vector<Finding> merge_alike(std::vector<Finding> findings, std::string_view more = "more run") {
  constexpr size_t most_apart = 3;
  constexpr size_t most_evidence = 5;
  std::map<std::pair<std::string, Status>, std::vector<Finding>> kinds;
  for (Finding& finding : findings) kinds[{finding.id, finding.status}].push_back(std::move(finding));
  std::vector<Finding> merged;
  for (auto& [kind, alike] : kinds) {
    if (alike.size() > most_apart) {
      std::ranges::stable_partition(alike, [](const Finding& finding) { return finding.unmet.has_value(); });
      Finding& first = alike[0];
      first.summary += fmt::format(" The same is true of {}.", counted(std::ssize(alike) - 1, more));
      for (const Finding& other : std::span(alike).subspan(1)) {
        if (other.subject != first.subject) first.subject.clear();
        if (first.evidence.size() < most_evidence) first.evidence.push_back(other.evidence[0]);
      }
      alike.resize(1);
    }
    append(merged, std::move(alike));
  }
  return merged;
}

/// How one run stands among its peers.
struct Company {
  bool has_peers = false;   ///< Enough of them that their comparison speaks for it.
  bool is_typical = false;  ///< It speaks for them all before the hardware's expected figure.
  bool is_in_pairs = false;
};

std::vector<Company> company_of(size_t runs, std::span<const Series> all) {
  std::vector<Company> company(runs);
  for (const Series& series : all) {
    const bool has_peers =
        series.has_quorum() && (series.kind != Series::Kind::jobs || !nodes_common_to_slow_jobs(series).empty());
    for (const size_t run : series.runs)
      company[run] = {has_peers, run == series.typical_run, series.kind == Series::Kind::pairs};
  }
  return company;
}

/// A table has no sizes or ranks, so it meets a ceiling only as whole nodes of hardware that the user named.
std::optional<CollectiveRun> as_run(const Series& series, const Setup& setup) {
  if (!series.runs.empty() || series.collective == Collective::unknown || series.reading.level_gbs <= 0)
    return std::nullopt;
  if (setup.platform == nullptr || !setup.network || !series.variant.empty()) return std::nullopt;
  return CollectiveRun{.source = std::string(series.cells[0].source),
                       .collective = series.collective,
                       .ranks = 2 * std::max(setup.gpus_in_node, 1),
                       .nodes = 2,
                       .rows = {{.bytes = 8 * gib, .timing = {.busbw_gbs = series.reading.level_gbs}}}};
}

class Judge {
 public:
  Judge(const Observations& ours, const Observations& reference, const Options& options)
      : ours_(ours),
        reference_(reference),
        options_(options),
        setup_(setup_of(ours, options)),
        series_(find_series(ours, options.bar)),
        peers_(check_peers(series_)),
        against_(check_against_reference(ours, reference, options.bar)) {}

  Judgement judge(std::vector<Finding> late) && {
    append(findings_, merge_alike(std::move(late), "more communicator"));
    const std::vector<Company> company = company_of(ours_.runs.size(), series_);
    for (size_t index = 0; index < ours_.runs.size(); ++index)
      judge_run(ours_.runs[index], company[index], against_.is_compared[index]);
    for (const Series& series : series_) judge_table(series);
    for (Finding& finding : peers_.findings) {
      (finding.id == "nccl.low-bandwidth" ? run_findings_ : findings_).push_back(std::move(finding));
    }
    append(findings_, std::move(against_.findings));
    append(findings_, merge_alike(std::move(run_findings_)));

    // A slow job blames its transport only where the reference's log shows that it had a better one.
    const bool misses_bar = (options_.job_misses_bar && !reference_.logs.empty()) ||
                            first_with(findings_, "nccl.low-bandwidth", Status::fail) != nullptr;
    append(findings_, check_logs(ours_, reference_, setup_, misses_bar));
    if (std::optional<Finding> finding = differences(ours_, reference_)) findings_.push_back(*std::move(finding));
    if (std::ranges::count(findings_, "warned", &Finding::variant) > 0)
      std::erase_if(findings_, [](const Finding& finding) { return finding.id == "nccl.warning"; });
    if (std::optional<Finding> finding = unseen_network()) findings_.push_back(*std::move(finding));
    advise(findings_, ours_, std::ranges::any_of(series_, &Series::has_quorum));
    sort_findings(findings_);
    const Verdict verdict = overall_verdict(answer(), findings_);
    std::string sentence = summary(verdict);
    return {std::move(findings_), verdict, std::move(sentence), against_.comparison};
  }

 private:
  void judge_run(const CollectiveRun& run, Company company, bool is_compared) {
    const Curve curve = curve_of(run);
    const bool matches_reference = is_compared && against_.answer == Verdict::pass;
    for (Finding& finding : check_run(run, curve)) {
      const bool is_in_matrix = company.is_in_pairs && (run.ending == Ending::failed || run.rows.empty());
      if (finding.id == "nccl.run-failed" && is_in_matrix) continue;
      if (finding.id == "nccl.cliff" && (company.has_peers || matches_reference)) {
        finding.status = Status::warn;
        finding.unmet.reset();
      }
      is_open_ |= finding.id == "nccl.run-failed" || finding.id == "nccl.not-distributed";
      run_findings_.push_back(std::move(finding));
    }
    if (company.has_peers && !company.is_typical) return;
    BandwidthCheck check = check_bandwidth(run, curve, setup_for(run, setup_, options_), options_.bar);
    if (company.has_peers && check.finding) {
      check.finding->subject.clear();
      check.finding->summary += " This run is typical of its peers.";
    }
    const bool is_short = check.finding && check.finding->id == "nccl.short-range";
    if (is_compared) {
      // The reference decides. The hardware's figure can still show that both are slow.
      if (check.level == Level::low && matches_reference) check.finding->status = Status::warn;
      if (is_short || (check.level == Level::low && matches_reference))
        run_findings_.push_back(*std::move(check.finding));
      return;
    }
    if (company.has_peers && !is_short && check.level != Level::low && check.level != Level::on_par) return;
    keep(std::move(check));
  }

  void judge_table(const Series& series) {
    const std::optional<CollectiveRun> run = against_.comparison ? std::nullopt : as_run(series, setup_);
    if (!run) return;
    BandwidthCheck check = check_bandwidth(*run, curve_of(*run), setup_, options_.bar);
    if (check.finding)
      check.finding->evidence[0].text = "the healthy pairs reach " + format_gbs(series.reading.level_gbs);
    if (check.expectation) keep(std::move(check));
  }

  void keep(BandwidthCheck check) {
    is_open_ |= check.level == Level::open;
    if (check.finding) run_findings_.push_back(*check.finding);
    checks_.push_back(std::move(check));
  }

  /// A measured bandwidth speaks for the network. Without one, a line must.
  [[nodiscard]] std::optional<Finding> unseen_network() const {
    const auto is_wide = [](const DebugLog& log) { return log.ranks > 0 && log.spans_nodes(); };
    const auto shows_it = [](const DebugLog& log) { return names_network(log) || log.saw(Sign::mnnvl_on); };
    const auto wide = std::ranges::find_if(ours_.logs, is_wide);
    if (ours_.has_measurements() || wide == ours_.logs.end() || std::ranges::any_of(ours_.logs, shows_it) ||
        std::ranges::count(findings_, "nccl.socket-fallback", &Finding::id) > 0)
      return std::nullopt;
    Finding finding =
        unmet_finding(*std::ranges::find(explanations(), "nccl.network-unseen", &Explanation::id),
                      Requirement::positive_evidence, "The job spans nodes, and no line says what joins them.");
    finding.evidence.push_back({wide->source, fmt::format("a communicator of {}", counted(wide->ranks, "rank"))});
    return finding;
  }

  [[nodiscard]] bool shows_transports() const {
    return std::ranges::any_of(ours_.logs,
                               [](const DebugLog& log) { return !log.transports.empty() || !log.networks.empty(); });
  }

  [[nodiscard]] bool lacks_counterpart() const {
    return reference_.has_measurements() && ours_.has_measurements() && !against_.comparison;
  }

  [[nodiscard]] Verdict answer() const {
    if (!ours_.has_measurements()) {
      // What a slow transport costs cannot be told from a log, so it is no pass either.
      const auto is_doubt = [](const Finding& finding) {
        return costs_bandwidth(finding.id) || finding.id == "nccl.warning";
      };
      return shows_transports() && std::ranges::none_of(findings_, is_doubt) ? Verdict::pass : Verdict::unknown;
    }
    if (against_.comparison && against_.answer != Verdict::pass) return against_.answer;
    if (is_open_ || peers_.is_open || lacks_counterpart()) return Verdict::unknown;
    const auto has_verdict = [](const BandwidthCheck& check) { return check.expectation.has_value(); };
    const auto is_expectation = [](const Series& series) {
      return series.has_quorum() && series.kind != Series::Kind::jobs;
    };
    const bool is_judged = against_.comparison || std::ranges::any_of(checks_, has_verdict) ||
                           std::ranges::any_of(series_, is_expectation);
    return is_judged ? Verdict::pass : Verdict::unknown;
  }

  /// The run that fares worst against the hardware speaks for the rest.
  [[nodiscard]] std::string hardware_clause() const {
    const auto worst = std::ranges::min_element(checks_, {}, [](const BandwidthCheck& check) {
      const bool fails = check.finding && check.finding->status == Status::fail;
      return std::tuple(!fails, check.level != Level::open, check.level != Level::low, !check.expectation,
                        check.expectation ? check.share : 0);
    });
    if (worst == checks_.end()) return "";
    const auto judged =
        std::ranges::count_if(checks_, [](const BandwidthCheck& check) { return check.expectation.has_value(); });
    const bool is_lowest = worst->expectation && judged > 1;
    return is_lowest ? fmt::format("at the lowest of {} runs, {}", judged, worst->clause) : worst->clause;
  }

  [[nodiscard]] std::string logs_clause() const {
    const auto is_fault = [](const Finding& finding) { return finding.id != "nccl.differs"; };
    if (const auto first = std::ranges::find_if(findings_, is_fault); first != findings_.end()) {
      if (first->unmet) return "NCCL's log spans nodes, and no line says what joins them; no bandwidth was measured";
      if (first->status == Status::unknown)
        return fmt::format("NCCL's log leaves open whether {}; no bandwidth was measured", title_of(*first));
      return fmt::format("NCCL's log shows that {}; no bandwidth was measured", title_of(*first));
    }
    if (!shows_transports())
      return "NCCL's log does not show its transports, which it prints at start-up with NCCL_DEBUG=INFO and INIT in "
             "NCCL_DEBUG_SUBSYS";
    const std::set<std::string> networks = summarise_logs(ours_).networks;
    const bool spans_nodes = std::ranges::any_of(ours_.logs, &DebugLog::spans_nodes);
    const std::string over =
        spans_nodes && !networks.empty() ? " over " + listed({networks.begin(), networks.end()}) : "";
    return fmt::format("NCCL's log shows no fault in its transports{}; no bandwidth was measured", over);
  }

  static std::string title_of(const Finding& finding) {
    std::string title(std::ranges::find(explanations(), finding.id, &Explanation::id)->title);
    if (title.ends_with('.')) title.pop_back();
    if (title[1] < 'A' || title[1] > 'Z') title[0] = lower_case(title)[0];
    return title;
  }

  [[nodiscard]] std::string summary(Verdict verdict) const {
    std::vector<std::string> clauses;
    if (!ours_.has_measurements()) return logs_clause() + ".";
    // A failure that no expected figure's clause tells of comes first.
    const bool is_told = verdict != Verdict::fail || findings_[0].id.starts_with("fabric.") ||
                         findings_[0].id == "nccl.low-bandwidth" ||
                         (findings_[0].id == "nccl.run-failed" && contains(peers_.clause, "no result"));
    if (!is_told) clauses.push_back(title_of(findings_[0]));
    if (verdict == Verdict::unknown && first_with(findings_, "nccl.run-failed", Status::unknown) != nullptr) {
      clauses.emplace_back("a run stops before its end");
    }
    const auto ends_low = [](const Finding& finding) { return finding.id == "nccl.cliff" && finding.unmet; };
    if (std::ranges::any_of(findings_, ends_low)) clauses.emplace_back("a run collapses at its largest size");
    if (lacks_counterpart()) clauses.emplace_back("the reference has no result of the same collective and size");
    for (const std::string& clause : {against_.clause, peers_.clause, hardware_clause()}) {
      if (!clause.empty()) clauses.push_back(clause);
    }
    const auto is_cause = [](const Finding& finding) {
      return finding.status == Status::fail && costs_bandwidth(finding.id);
    };
    if (const auto cause = std::ranges::find_if(findings_, is_cause); is_told && cause != findings_.end()) {
      clauses.push_back(fmt::format("NCCL's log shows that {}{}", title_of(*cause),
                                    cause->subject.empty() ? "" : " on " + cause->subject));
    }
    if (const Finding* late = first_with(findings_, "nccl.late-rank", Status::warn))
      clauses.push_back(late->subject.empty() ? "some ranks come late" : late->subject + " comes late");
    if (clauses.empty()) return "Too few results to compare, and no figure to hold them against.";
    std::string sentence = join(clauses, "; ") + ".";
    const bool starts_with_name = collective_named(words(sentence)[0]) != Collective::unknown ||
                                  sentence.starts_with("ib_") || sentence.starts_with("perftest");
    if (!starts_with_name && sentence[0] >= 'a' && sentence[0] <= 'z')
      sentence[0] = static_cast<char>(sentence[0] - 'a' + 'A');
    return sentence;
  }

  const Observations& ours_;
  const Observations& reference_;
  const Options& options_;
  Setup setup_;
  std::vector<Series> series_;
  PeerCheck peers_;
  ReferenceCheck against_;
  std::vector<BandwidthCheck> checks_;
  std::vector<Finding> run_findings_;
  std::vector<Finding> findings_;
  bool is_open_ = false;
};

}  // namespace

Judgement judge(const Observations& run, const Observations& reference, const Options& options) {
  if (run.inspected.empty() && reference.inspected.empty()) return Judge(run, reference, options).judge({});
  return Judge(with_inspected_runs(run), with_inspected_runs(reference), options).judge(late_ranks(run.inspected));
}

}  // namespace onpar::fabric
