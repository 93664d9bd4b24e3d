#include "joblog/notes.h"

#include <algorithm>
#include <span>
#include <utility>

#include "joblog/divergence.h"

namespace onpar::joblog {

void Notes::turn_to(const Line& line, const SourcedLine& source) {
  if (const std::optional<PauseKind> kind = std::exchange(mentioned_, std::nullopt); kind && lines_since_step() > 0) {
    const auto is_open = [&](const Pause& pause) { return pause.kind == kind && pause.order > last_step_order_; };
    if (std::ranges::none_of(std::span(mentioned_pauses).last(std::min<size_t>(mentioned_pauses.size(), 2)), is_open))
      mentioned_pauses.push_back({.kind = *kind, .line = line_, .order = order_});
  }
  source_ = &source;
  text_ = line.text;
  line_ = line.number;
  ended_ = line.ended;
  ++order_;
}

void Notes::place(StepRecord& step_record, bool reads_stamp) const {
  if (reads_stamp && !step_record.stamp) step_record.stamp = stamp_in(text_);
  if (const std::string_view time = source_->time; reads_stamp && !step_record.stamp && !time.empty())
    step_record.stamp = is_digit(time.front()) ? stamp_in(time) : stamp_of_syslog(time);
  step_record.rank = source_->rank ? source_->rank : rank_label(source_->text);
  step_record.line = line_;
  step_record.order = order_;
}

void Notes::step(Series& into, const Form& form, StepRecord step_record) {
  if (overflowed()) return;
  place(step_record);
  const bool is_counted = last_step_order_ == order_;
  last_step_order_ = order_;
  if (!into.add(step_record, form.redrawn, last_start_)) return;
  if (!is_counted) ++step_lines_;
  open_pauses_ = {};
  const bool is_any_bar = &form == &form_of(Kind::trainer_bar) && !trainer.last_drawn->beside_metrics;
  has_known_steps_ |= into.lines.size() >= 3 && !is_any_bar;
}

void Notes::count_loose_step() {
  if (std::exchange(last_step_order_, order_) != order_) ++step_lines_;
  open_pauses_ = {};
}

void Notes::warn(Warning::Kind kind) {
  const auto is_open = [&](const Warning& it) { return it.kind == kind && warned_at_step_ == step_lines_; };
  if (warnings.empty() || !is_open(warnings.back())) warnings.push_back({kind, line_});
  warned_at_step_ = step_lines_;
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

void Notes::NanStreak::take(std::string_view value, const NotANumber& here, bool may_overflow) {
  // Ranks print a step in any order, and one NaN among them is enough. Step 0 stands for an unknown one.
  const bool is_new_step = !first || here.step != last_step || here.step == 0;
  if (is_not_finite(value)) {
    is_overflow = may_overflow && (!first || is_overflow);
    if (!first) first = here;
    if (is_new_step) ++length;
    last_step = here.step;
  } else if (is_new_step && parse_number(value)) {
    *this = {.has_been_finite = true};
  }
}

bool Notes::NanStreak::is_divergence() const {
  return first && (!is_overflow || outlasts_loss_scaling(length, has_been_finite));
}

void Notes::loss(std::string_view value, int64_t step, bool skipped) {
  loss_.take(value, {"loss", step, line_}, skipped);
  if (is_not_finite(value) && !skipped) counted_nan(step);
}

void Notes::mean_of_finite_losses(double mean, std::optional<double> gradient_norm, int64_t step) {
  // A model that learns its data by heart gets to zero too, but by degrees, and with small gradients.
  constexpr double least_fall = 0.01;
  const bool is_learnt = gradient_norm > 0 && (!trainer.last_loss || gradient_norm < 0.1);
  if (mean != 0 || is_learnt) {
    zero_loss_ = {};
  } else if (zero_loss_.first || trainer.last_loss.value_or(least_fall) >= least_fall) {
    zero_loss_.take("nan", {"loss", step, line_}, false);
  }
  trainer.last_loss = mean;
}

void Notes::counted_nan(int64_t step) {
  if (!first_nan_) first_nan_ = NotANumber{"loss", step, line_};
}

void Notes::gradient_norm(std::string_view value, int64_t step, bool loss_is_scaled) {
  const NotANumber here{"gradient norm", step, line_};
  gradient_norm_.take(value, here, loss_is_scaled);
  if (!first_nan_ && !loss_is_scaled && is_not_finite(value)) first_nan_ = here;
}

std::optional<NotANumber> Notes::first_nan() const {
  if (first_nan_) return first_nan_;
  return loss_.is_divergence() ? loss_.first : gradient_norm_.first;
}

std::optional<NotANumber> Notes::lasting_nan() const {
  if (loss_.is_divergence()) return loss_.first;
  return gradient_norm_.is_divergence() ? gradient_norm_.first : std::nullopt;
}

}  // namespace onpar::joblog
