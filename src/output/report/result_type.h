#pragma once

#include <vector>

#include "report/page.h"

namespace onpar::report {

/// What the code that serves every command needs to know of one command's results.
struct ResultType {
  void (*view)(const Document& document, Page& page) = nullptr;

  /// What the verdict rests on that is particular to the command: its bar, and figures that were typed in.
  std::vector<Term> (*terms)(const Document& document) = nullptr;

  /// Offers `fill` empty figures, for the schema.
  void (*figures)(const ValueType::Fill& fill) = nullptr;

  bool measures_this_host = false;  ///< So that a certificate may say where the figures come from.
};

/// `view` and `terms` also get stored results, which may lack any key and hold any number.
template <typename Figures, void (*view)(const Report<Figures>&, Page&),
          std::vector<Term> (*terms)(const Report<Figures>&) = nullptr>
ResultType result_type(bool measures_this_host = false) {
  ResultType type{.view =
                      [](const Document& document, Page& page) {
                        view(document.report<Figures>(), page);
                        add_currency(document.outcome(), page);
                      },
                  .figures =
                      [](const ValueType::Fill& fill) {
                        Figures empty{};
                        fill(value_type<Figures>(), &empty);
                      },
                  .measures_this_host = measures_this_host};
  if constexpr (!std::is_same_v<std::integral_constant<decltype(terms), terms>,
                                std::integral_constant<decltype(terms), nullptr>>) {
    type.terms = [](const Document& document) { return terms(document.report<Figures>()); };
  }
  return type;
}

}  // namespace onpar::report
