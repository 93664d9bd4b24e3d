#include "bench/ranks/team.h"

#include <algorithm>
#include <thread>

#include "base/text.h"

namespace onpar::bench {
namespace {

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(5)); }

template <typename Kind>
std::optional<Kind> opened_as(const Letter& letter) {
  Result<Envelope> envelope = decode_envelope(letter.line.value_or(""));
  Kind* message = envelope ? std::get_if<Kind>(&envelope->message) : nullptr;
  return message == nullptr ? std::nullopt : std::optional(std::move(*message));
}

/// Starts the ranks in those seats, and notes their numbers.
Result<std::unique_ptr<LocalCrew>> start_ranks(const std::vector<Seat>& seats, const TeamRules& rules,
                                               std::vector<int>& ranks) {
  std::vector<WorkerLaunch> launches;
  for (const Seat& seat : seats) {
    launches.push_back(rules.launch_of(seat));
    ranks.push_back(seat.rank);
  }
  return LocalCrew::start(launches);
}

void hand_to(LocalCrew& crew, const std::vector<int>& ranks, const Envelope& envelope) {
  const auto found = std::ranges::find(ranks, envelope.member);
  if (found != ranks.end()) crew.send({static_cast<int>(found - ranks.begin()), envelope.message});
}

class Follower {
 public:
  Follower(Links& links, const Hello& hello, const TeamRules& rules) : links_(links), hello_(hello), rules_(rules) {}

  Result<Farewell> run() {
    links_.send(0, encode({.message = hello_}));
    WatchClock clock;
    double heard_at_s = 0;
    while (!rules_.should_stop()) {
      const double now_s = clock.tick();
      for (const Letter& letter : links_.receive()) {
        if (!letter.line) return error("task 0 has left, or belongs to another job");
        heard_at_s = now_s;
        if (std::optional<Farewell> farewell = ONPAR_TRY(obey(*letter.line))) return *std::move(farewell);
      }
      if (now_s - heard_at_s > rules_.patience_s) {
        const std::string trouble = links_.trouble();
        return error("task 0 was silent for {}{}", format_duration(1e3 * rules_.patience_s),
                     trouble.empty() ? "" : ": " + trouble);
      }
      pass_on();
    }
    links_.send(0, encode({.message = Gone{.was_interrupted = true}}));
    // A folder's files go with their task, so task 0 needs a moment to read this.
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return error("it was interrupted");
  }

  std::string output() { return crew_ ? crew_->output() : ""; }

 private:
  Result<std::optional<Farewell>> obey(const std::string& line) {
    const Envelope envelope = ONPAR_TRY(about("what task 0 sent", decode_envelope(line)));
    if (const auto* farewell = std::get_if<Farewell>(&envelope.message)) return *farewell;
    if (const auto* seating = std::get_if<Seating>(&envelope.message); seating != nullptr && !crew_) {
      constexpr size_t most_on_a_gpu = 8;
      if (seating->seats.size() > most_on_a_gpu * hello_.gpus.size()) return error("task 0 sent too many seats");
      crew_ = ONPAR_TRY(start_ranks(seating->seats, rules_, ranks_));
    }
    if (crew_) hand_to(*crew_, ranks_, envelope);
    return std::nullopt;
  }

  void pass_on() {
    if (!crew_) return pause_briefly();
    for (Envelope& envelope : crew_->receive())
      links_.send(0, encode({ranks_[envelope.member], std::move(envelope.message)}));
  }

  Links& links_;
  const Hello& hello_;
  const TeamRules& rules_;
  std::vector<int> ranks_;
  std::unique_ptr<LocalCrew> crew_;
};

}  // namespace

std::vector<Letter> Leader::read_letters() {
  if (!links_) return {};
  if (since_beat_.seconds() > rules_.patience_s / 4) {
    for (const int task : present_) links_->send(task, encode({.message = Beat{}}));
    since_beat_ = {};
  }
  std::vector<Letter> letters = links_->receive();
  for (const Letter& letter : letters) {
    if (letter.line) {
      present_.insert(letter.task);
    } else {
      present_.erase(letter.task);
    }
  }
  return letters;
}

Result<std::vector<Hello>> Leader::gather(Hello own) {
  std::map<int, Hello> heard{{0, std::move(own)}};
  for (WatchClock clock; std::ssize(heard) < tasks_ && clock.tick() < rules_.patience_s; pause_briefly()) {
    if (rules_.should_stop()) return error("it was interrupted");
    for (const Letter& letter : read_letters()) {
      if (!letter.line) return error("task {} left before the ranks had started", letter.task);
      if (std::optional<Hello> hello = opened_as<Hello>(letter)) heard.emplace(letter.task, *std::move(hello));
    }
  }
  std::vector<Hello> hellos;
  std::vector<std::string> missing;
  for (int task = 0; task < tasks_; ++task) {
    if (!heard.contains(task)) missing.push_back(std::to_string(task));
    hellos.push_back(std::move(heard[task]));
  }
  if (missing.empty()) return hellos;
  return error("task{} {} of {} did not come within {}", missing.size() > 1 ? "s" : "", listed(missing), tasks_,
               format_duration(1e3 * rules_.patience_s));
}

Result<void> Leader::start(std::vector<Seat> seats) {
  seats_ = std::move(seats);
  std::vector<Seating> seatings(tasks_);
  for (const Seat& seat : seats_) seatings[seat.task].seats.push_back(seat);
  for (int task = 1; task < tasks_; ++task) links_->send(task, encode({.message = seatings[task]}));
  own_ = ONPAR_TRY(start_ranks(seatings[0].seats, rules_, own_ranks_));
  return {};
}

void Leader::take(const Letter& letter, std::vector<Envelope>& arrived) const {
  Result<Envelope> envelope =
      letter.line ? decode_envelope(*letter.line) : Envelope{.message = Gone{"its task has left"}};
  if (!envelope) envelope = Envelope{.message = Gone{"its task sent something unreadable"}};
  if (envelope->member == Envelope::nobody) {
    for (const Seat& seat : seats_) {
      if (seat.task == letter.task) arrived.push_back({seat.rank, envelope->message});
    }
  } else if (envelope->member >= 0 && envelope->member < size() && seats_[envelope->member].task == letter.task) {
    arrived.push_back(*std::move(envelope));
  }
}

std::vector<Envelope> Leader::receive() {
  std::vector<Envelope> arrived = own_->receive();
  for (Envelope& envelope : arrived) envelope.member = own_ranks_[envelope.member];
  for (const Letter& letter : read_letters()) take(letter, arrived);
  return arrived;
}

void Leader::send(const Envelope& envelope) {
  if (const int task = seats_[envelope.member].task; task != 0) return links_->send(task, encode(envelope));
  hand_to(*own_, own_ranks_, envelope);
}

std::string Leader::finish() {
  const std::unique_ptr<LocalCrew> crew = std::move(own_);
  std::string output = crew ? crew->output() : "";
  rules_.take_output(output);
  return output;
}

void Leader::bid(const Farewell& farewell) {
  std::set<int> told;
  read_letters();
  for (const Stopwatch waiting; !present_.empty() && waiting.seconds() < 5; pause_briefly()) {
    for (const int task : present_) {
      if (told.insert(task).second) links_->send(task, encode({.message = farewell}));
    }
    read_letters();
  }
}

Result<Farewell> follow(Links& links, const Hello& hello, const TeamRules& rules) {
  Follower follower(links, hello, rules);
  Result<Farewell> farewell = follower.run();
  rules.take_output(follower.output());
  return farewell;
}

}  // namespace onpar::bench
