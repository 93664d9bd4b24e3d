#include "accept/recipes/shipped.h"

#include <array>

#include "hardware/datasheet.h"

namespace onpar::accept {
namespace {

// docs/figures.md has the method. The version is that of onpar_recipes.py.
constexpr int64_t measured_version = 1;
constexpr auto figures = std::to_array<ShippedFigure>({
    {"dense", "h100-sxm", "2.11.0+cu130", 2, 211.0, 211.2},
    {"moe", "h100-sxm", "2.11.0+cu130", 2, 118.8, 140.0},
    {"dense", "h200-sxm", "2.11.0+cu130", 2, 212.3, 212.7},
    {"moe", "h200-sxm", "2.11.0+cu130", 2, 170.4, 196.9},
});

}  // namespace

std::optional<ShippedFigure> shipped_figure(const RecipeResult& result, std::string_view recipe) {
  const hardware::Datasheet* chip = hardware::datasheet_of(result.chip);
  if (chip == nullptr || result.version != measured_version) return std::nullopt;
  for (const ShippedFigure& figure : figures) {
    if (figure.recipe == recipe && figure.chip == chip->name && result.pytorch == figure.pytorch) return figure;
  }
  return std::nullopt;
}

}  // namespace onpar::accept
