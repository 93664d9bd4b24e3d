// Constructed nodes, as snapshots. None was captured: the values follow published specifications and case studies.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace onpar::test {

/// A snapshot to edit. In a key, * stands for part of one name. An edit that matches nothing throws.
struct Machine {
  std::string name = "node";
  double window_seconds = 10;
  std::map<std::string, std::string> values;
  std::map<std::string, std::string> unreadable;
  std::map<std::string, std::string> later;  ///< Only the counters that change.

  Machine& set(const std::string& key, const std::string& value);
  Machine& set_later(const std::string& key, const std::string& value);

  /// With everything below it.
  Machine& remove(const std::string& key);

  /// Every counter, changed or not.
  [[nodiscard]] std::map<std::string, std::string> second_sample() const;

  /// As a file that `onpar audit` reads.
  [[nodiscard]] std::string json() const;
};

// Healthy servers on metal, sampled for 10 s while a job runs in containers. Rank r is pid 4100 + r, on GPU r at
// 0000:(r+1)3:00.0. Its rail, mlx5_r, is at 0000:(r+1)4:00.0, and the switch ports above the two are on bus (r+1)2.
Machine hgx_h100();
Machine hgx_h100_with_every_cpu();  ///< The others keep the files of only a few, to be quick.
Machine hgx_b200();
Machine gb200();
Machine gb300();  ///< With ConnectX-8 and its Data Direct functions.

/// The same server, as a well set up guest sees it.
Machine as_guest(Machine machine);

/// One of the four in NVIDIA's post "Exemplar Cloud: lessons for unlocking full performance", July 2026.
struct CaseStudy {
  std::string title;
  Machine faulty;
  Machine fixed;
  std::vector<std::string> causes;  ///< The ids that must come first.
};

CaseStudy grace_guest_without_cmdqv();
CaseStudy shallow_idle_and_unbound_ranks();  ///< Moved to metal, since a guest cannot see idle states.
CaseStudy one_queue_pair();
CaseStudy topology_file_not_mounted();

}  // namespace onpar::test
