#include "bench/supervisor.h"

#include <algorithm>
#include <optional>

#include "bench/stopwatch.h"

namespace onpar::bench {
namespace {

using Kind = Fate::Kind;

// When a rank dies its neighbours fail too, and may be heard first.
constexpr double hearing_out_s = 0.3;

struct Member {
  Fate fate;
  std::optional<Wait> waiting;
  double heard_at_s = 0;
  int steps = 0;

  [[nodiscard]] bool is_working() const { return fate.kind == Kind::working; }
  [[nodiscard]] bool is_busy() const { return is_working() && !waiting; }
  [[nodiscard]] bool has_failed() const { return !is_working() && fate.kind != Kind::finished; }
};

class Supervisor {
 public:
  Supervisor(Crew& crew, const Supervision& rules) : crew_(crew), rules_(rules), members_(crew.size()) {}

  std::vector<Fate> run() && {
    std::optional<double> failed_at_s;
    while (std::ranges::any_of(members_, &Member::is_working)) {
      const std::vector<Envelope> arrived = crew_.receive();
      now_s_ = clock_.tick();
      is_stopping_ |= rules_.should_stop();
      for (const Envelope& envelope : arrived) take(envelope);
      if (is_stopping_) end_the_rest(Kind::interrupted);
      if (rules_.ends_together && !failed_at_s && std::ranges::any_of(members_, &Member::has_failed))
        failed_at_s = now_s_;
      if (!failed_at_s) {
        find_hangs();
        release();
      } else if (now_s_ > *failed_at_s + hearing_out_s) {
        end_the_rest(Kind::ended_with_others);
      }
    }
    std::vector<Fate> fates(members_.size());
    std::ranges::transform(members_, fates.begin(), &Member::fate);
    return fates;
  }

 private:
  void take(const Envelope& envelope) {
    Member& member = members_[envelope.member];
    if (!member.is_working()) return;
    member.heard_at_s = now_s_;
    const Message& message = envelope.message;
    if (const auto* step = std::get_if<Step>(&message)) {
      member.fate.last_step = *step;
      ++member.steps;
    } else if (const auto* wait = std::get_if<Wait>(&message)) {
      member.waiting = *wait;
    } else if (const auto* test = std::get_if<TestEnded>(&message)) {
      member.fate.ended_tests.insert(test->test);
    } else if (const auto* end = std::get_if<WorkEnded>(&message)) {
      member.fate.kind = end->gave_up ? Kind::gave_up : Kind::finished;
    } else if (const auto* gone = std::get_if<Gone>(&message)) {
      is_stopping_ |= gone->was_interrupted;
      member.fate.kind = is_stopping_ ? Kind::interrupted : Kind::died;
      member.fate.how = gone->how;
    }
    rules_.listen(envelope);
  }

  void find_hangs() {
    const auto is_overdue = [&](const Member& member) {
      return member.is_busy() && now_s_ - member.heard_at_s > rules_.patience_s;
    };
    if (std::ranges::none_of(members_, is_overdue)) return;
    // Ranks all fall silent behind one that is stuck. If some got less far than the rest, it is among them.
    int fewest_steps = INT32_MAX;
    for (const Member& member : members_) {
      if (member.is_busy()) fewest_steps = std::min(fewest_steps, member.steps);
    }
    for (int index = 0; index < std::ssize(members_); ++index) {
      Member& member = members_[index];
      if (rules_.ends_together ? member.is_busy() && member.steps == fewest_steps : is_overdue(member)) {
        member.fate.kind = Kind::hung;
        crew_.dismiss(index);
      }
    }
    if (rules_.ends_together) end_the_rest(Kind::ended_with_others);
  }

  void release() {
    if (std::ranges::any_of(members_, &Member::is_busy)) return;
    std::optional<Wait> earliest;
    for (const Member& member : members_) {
      if (member.is_working() && (!earliest || member.waiting->point < earliest->point)) earliest = member.waiting;
    }
    for (int index = 0; index < std::ssize(members_); ++index) {
      Member& member = members_[index];
      if (!member.is_working() || member.waiting->point != earliest->point) continue;
      member.waiting.reset();
      member.heard_at_s = now_s_;
      crew_.send({index, Go{earliest->text}});
      if (earliest->alone) return;
    }
  }

  void end_the_rest(Kind kind) {
    for (Member& member : members_) {
      if (member.is_working()) member.fate.kind = kind;
    }
  }

  Crew& crew_;
  const Supervision& rules_;
  std::vector<Member> members_;
  WatchClock clock_;
  double now_s_ = 0;
  bool is_stopping_ = false;
};

}  // namespace

std::vector<Fate> supervise(Crew& crew, const Supervision& rules) { return Supervisor(crew, rules).run(); }

}  // namespace onpar::bench
