#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace onpar::trace {

/// Threads may hand ids out in any order, so no result may depend on how two of them compare.
using NameId = uint32_t;

inline constexpr NameId no_name = 0;

/// Holds each distinct name of a trace once.
class Names {
 public:
  Names() { intern(""); }
  Names(Names&&) = default;
  Names& operator=(Names&&) = default;
  ~Names() = default;

  NameId intern(std::string_view name) {
    if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
    const auto id = static_cast<NameId>(texts_.size());
    ids_.emplace(texts_.emplace_back(name), id);
    return id;
  }

  [[nodiscard]] std::string_view operator[](NameId id) const { return texts_[id]; }
  [[nodiscard]] size_t size() const { return texts_.size(); }

  /// Applies a function to each name once. The result is indexed by NameId.
  template <typename Function>
  [[nodiscard]] auto map(const Function& function) const {
    std::vector<decltype(function(std::string_view()))> results;
    results.reserve(texts_.size());
    for (const std::string& text : texts_) results.push_back(function(text));
    return results;
  }

 private:
  std::deque<std::string> texts_;  // A deque never moves them, so the keys below stay valid.
  std::unordered_map<std::string_view, NameId> ids_;
};

}  // namespace onpar::trace
