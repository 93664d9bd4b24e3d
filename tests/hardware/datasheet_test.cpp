#include "hardware/datasheet.h"

#include <gmock/gmock.h>

#include "base/units.h"
#include "support/results.h"

namespace onpar::hardware {
namespace {

using test::error_of;
using test::value_of;
using testing::HasSubstr;

std::string_view named(std::string_view driver_name) {
  const Datasheet* chip = datasheet_of(driver_name);
  return chip == nullptr ? "none" : chip->name;
}

TEST(Datasheet, TellsChipsApartByTheDriversName) {
  EXPECT_EQ(named("NVIDIA H100 80GB HBM3"), "h100-sxm");
  EXPECT_EQ(named("NVIDIA H100 PCIe"), "h100-pcie");
  EXPECT_EQ(named("NVIDIA H100 NVL"), "h100-nvl");
  EXPECT_EQ(named("NVIDIA H200"), "h200-sxm");
  EXPECT_EQ(named("NVIDIA GH200 480GB"), "gh200");
  EXPECT_EQ(named("NVIDIA A100-SXM4-40GB"), "a100-40-sxm");
  EXPECT_EQ(named("NVIDIA RTX PRO 6000 Blackwell Server Edition"), "rtx-pro-6000-server");
}

TEST(Datasheet, GivesNoFiguresForARelatedPart) {
  for (const char* name : {"NVIDIA H200 NVL", "NVIDIA GeForce RTX 3070 Ti", "NVIDIA GH200 144G HBM3e",
                           "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "NVIDIA A100-PCIE-40GB", "NVIDIA H100", ""}) {
    EXPECT_EQ(named(name), "none") << name;
  }
}

TEST(Datasheet, ReadsNamesAsPeopleTypeThem) {
  EXPECT_EQ(value_of(parse_datasheet("H100 SXM5"))->name, "h100-sxm");
  EXPECT_EQ(value_of(parse_datasheet("a100-80gb"))->name, "a100-80-sxm");
  EXPECT_THAT(error_of(parse_datasheet("h100")), HasSubstr("h100-pcie or h100-sxm or h100-nvl"));
  EXPECT_THAT(error_of(parse_datasheet("h100-smx")), HasSubstr("Did you mean h100-sxm?"));
  EXPECT_THAT(error_of(parse_datasheet("v100")), HasSubstr("not a known chip. The known ones are"));
  EXPECT_EQ(value_of(parse_cloud_shape("Standard_ND96isr_H100_v5"))->nics, 8);
  EXPECT_EQ(value_of(parse_cloud_shape("p5"))->name, "p5.48xlarge");
}

TEST(Datasheet, EveryRowIsConsistent) {
  for (const Datasheet& chip : datasheets()) {
    EXPECT_EQ(value_of(parse_datasheet(chip.name)), &chip);
    EXPECT_LT(chip.visible_bytes(), static_cast<double>(chip.driver_mib * mib)) << chip.name;
    EXPECT_GT(chip.visible_bytes(), static_cast<double>(chip.driver_mib * mib - gib)) << chip.name;
    for (const MigSlice& slice : mig_slices(chip)) EXPECT_LT(slice.visible_bytes, chip.visible_bytes() / 2);
  }
  for (const CloudShape& shape : cloud_shapes()) EXPECT_EQ(value_of(parse_datasheet(shape.chip))->name, shape.chip);
}

}  // namespace
}  // namespace onpar::hardware
