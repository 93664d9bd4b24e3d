#include "report/wording.h"

#include <gtest/gtest.h>

#include "base/quantity_text.h"

namespace onpar::report {
namespace {

TEST(Wording, AShareRoundsAsItsSummaryDoes) {
  for (int halves = 201; halves < 1990; halves += 2) {
    const double tie = halves / 2000.0;
    EXPECT_EQ(std::stod(share_text(tie)), std::stod(percent_text(tie))) << tie;
  }
}

TEST(Wording, AShareThatRoundsToZeroHasNoSign) {
  EXPECT_EQ(share_text(-0.0004), "0.0%");
  EXPECT_EQ(share_text(-0.0006), "-0.1%");
}

}  // namespace
}  // namespace onpar::report
