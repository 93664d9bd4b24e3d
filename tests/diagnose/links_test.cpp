#include "diagnose/links.h"

#include <set>

#include <gtest/gtest.h>

#include "base/text.h"
#include "diagnose/clues.h"
#include "diagnose/explanations.h"
#include "node/checks.h"

namespace onpar::diagnose {
namespace {

TEST(Links, NameOnlyFindingsThatExist) {
  std::set<std::string_view> known{blocking_launches, slow_copies, slow_collectives};
  for (const auto& table : {explanations(), node::audit_explanations()}) {
    for (const Explanation& each : table) known.insert(each.id);
  }
  for (const Link& link : links()) {
    for (const std::string_view ids : {link.symptoms, link.signals, link.settings}) {
      for (const std::string_view id : words(ids)) EXPECT_TRUE(known.contains(id)) << id;
    }
  }
}

}  // namespace
}  // namespace onpar::diagnose
