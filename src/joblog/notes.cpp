#include "joblog/notes.h"

#include <algorithm>

namespace onpar::joblog {

void Notes::turn_to(const Line& line) {
  text_ = line.text;
  line_ = line.number;
  ended_ = line.ended;
  ++order_;
}

void Notes::step(Series& into, const Form& form, Sighting sighting) {
  if (overflowed()) return;
  if (!sighting.stamp) sighting.stamp = stamp_in(text_);
  sighting.rank = rank_label(text_);
  sighting.line = line_;
  sighting.order = order_;
  if (!into.add(sighting, form.redrawn, last_start_)) return;
  ++step_lines_;
  open_pauses_ = {};
}

void Notes::unreadable(Kind kind) {
  Series& series = series_of(kind);
  ++series.skipped;
  series.truncated = !ended_;
}

Notes::OpenPause& Notes::open_pause(PauseKind kind) {
  std::optional<OpenPause>& open = open_pauses_[static_cast<size_t>(kind)];
  if (!open) {
    open = OpenPause{.index = pauses.size()};
    pauses.push_back({.kind = kind, .line = line_, .order = order_});
  }
  return *open;
}

void Notes::pause(PauseKind kind, std::optional<double> ms) {
  const size_t index = open_pause(kind).index;
  pauses[index].ms = std::max(pauses[index].ms, ms);
}

void Notes::add_to_pause(PauseKind kind, double ms) {
  OpenPause& open = open_pause(kind);
  if (ms == open.last_ms) return;  // Wrappers print each line twice.
  open.last_ms = ms;
  pauses[open.index].ms = pauses[open.index].ms.value_or(0) + ms;
}

void Notes::loss(std::string_view value, int64_t step) {
  if (!first_nan_ && is_not_finite(value)) first_nan_ = NotANumber{"loss", step, line_};
}

void Notes::gradient_norm(std::string_view value, int64_t step, bool loss_is_scaled) {
  if (first_nan_ || value.empty()) return;
  if (!is_not_finite(value)) return overflow_.reset();
  const NotANumber here{"gradient norm", step, line_};
  if (!loss_is_scaled) {
    first_nan_ = here;
  } else if (!overflow_) {
    overflow_ = here;
  }
}

std::optional<NotANumber> Notes::first_nan() const { return overflow_ ? overflow_ : first_nan_; }

}  // namespace onpar::joblog
