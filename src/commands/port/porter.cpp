#include "port/porter.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "base/units.h"
#include "certificate/encoding.h"
#include "port/explanations.h"
#include "port/launcher.h"
#include "port/toolchain.h"
#include "port/translate.h"
#include "prove/observed.h"

namespace onpar::port {
namespace {

constexpr int64_t most_source_bytes = mib;
constexpr int most_barrier_trials = 32;

using prove::Level;

Result<std::string> read_source(const std::string& path) {
  std::string text = ONPAR_TRY(about(path, read_whole_file(path, most_source_bytes)));
  std::erase(text, '\r');
  return text;
}

/// A port in HIP, with its launcher.
struct Version {
  Source source, launcher;
  std::optional<Warps> warps;
  std::vector<Rename> renames;
};

/// One run through all cases.
struct Proof {
  Run run;
  std::vector<Finding> findings;
  std::vector<int> race;  ///< Its two lines, if there was one.
  std::string library;
  Environment environment;

  [[nodiscard]] bool passed() const { return run.verdict == Verdict::pass; }
};

Finding finding_with(const Explanation& kind, Status status, std::string summary, std::vector<Evidence> evidence) {
  Finding finding = make_finding(kind, status, std::move(summary));
  finding.evidence = std::move(evidence);
  return finding;
}

Finding race_finding(const Source& source, const std::vector<int>& race, Status status, std::string_view outcome) {
  const std::vector<std::string_view> lines = split(source.text, '\n');
  std::vector<Evidence> evidence;
  for (const int line : race) {
    if (line > 0 && line <= std::ssize(lines))
      evidence.push_back({fmt::format("{}:{}", source.name, line), shortened(trim(lines[line - 1]), 160)});
  }
  return finding_with(explained::race, status,
                      fmt::format("In {}, two threads touch the same shared memory with no barrier between them.{}",
                                  source.name, outcome),
                      std::move(evidence));
}

class Porter {
 public:
  Porter(const Settings& settings, const RunContext& run_context, prove::KernelSpec spec, Toolchain tools)
      : settings_(settings), run_context_(run_context), spec_(std::move(spec)), tools_(std::move(tools)) {}

  Result<Ported> run(std::string text) {
    source_ = ONPAR_TRY(tools_.lex(std::string(base_name(settings_.source)), std::move(text)));
    if (!mentions(source_, "__global__")) return error("{}: it has no __global__ function", settings_.source);
    if (spec_.launch.empty() && !mentions(source_, "onpar_run")) {
      return error(
          R"x({}: it needs the line that starts the kernel, as in launch = "scale<<<(n + 255) / 256, 256>>>(x, y, n)")x",
          settings_.description);
    }
    const std::string launch = spec_.launch.empty() ? "" : ONPAR_TRY(about(settings_.description, launcher_of(spec_)));
    launcher_ = ONPAR_TRY(tools_.lex("launch", launch));
    figures_ = {.kernel = spec_.name,
                .arch = settings_.arch,
                .source_sha256 = ONPAR_TRY(certificate::sha256_of_file(settings_.source)),
                .is_generated = settings_.port.empty(),
                .ulps = settings_.ulps,
                .seed = settings_.seed};
    if (figures_.is_generated) figures_.not_carried = not_carried(source_);

    original_ = settings_.against;
    if (original_.empty()) ONPAR_TRY(emulate_original());
    const Version port = ONPAR_TRY(choose_port());
    ONPAR_TRY(check(port));
    return finish(port);
  }

 private:
  Result<Report<prove::Figures>> prove(const std::string& library, const std::string& against,
                                       prove::Settings it) const {
    it.kernel = settings_.description;
    it.candidate = library;
    it.against = against;
    it.original_backend = settings_.backend;
    it.seed = settings_.seed;
    it.ulps = settings_.ulps;
    it.timeout_s = settings_.timeout_s;
    it.variables["ONPAR_RACE_FILE"] = tools_.race_file();
    const prove::Observed observed = ONPAR_TRY(prove::collect(it, run_context_));
    if (run_context_.should_stop()) return error("stopped, with nothing saved");
    return prove::judge(observed, it);
  }

  static Proof proof_of(Report<prove::Figures> report, Run run, const std::string& subject) {
    const prove::Figures& it = report.figures;
    run.verdict = report.outcome.verdict;
    std::tie(run.cases, run.exact, run.within_ulps, run.wrong, run.most_ulps, run.gbs, run.ceiling_gbs) =
        std::tie(it.cases, it.exact, it.within_ulps, it.wrong, it.most_ulps, it.gbs, it.ceiling_gbs);
    for (Finding& finding : report.outcome.findings) finding.subject = subject;
    return {.run = run, .findings = std::move(report.outcome.findings), .environment = std::move(report.environment)};
  }

  /// The original is held against itself, which shows its races and faults.
  Result<Proof> emulate(const Source& source, const Source& launcher, Dialect dialect, int lanes,
                        const Barriers& barriers = {}) {
    const std::string subject = fmt::format("{} on {} lanes", source.name, lanes);
    run_context_.show_progress("compiling " + subject);
    Built built =
        ONPAR_TRY(tools_.emulated(source.name, for_emulator(source, barriers), for_emulator(launcher), dialect, lanes));
    if (built.path.empty()) {
      const Explanation& kind = dialect == Dialect::cuda ? explained::no_original : explained::does_not_compile;
      return Proof{{.lanes = lanes},
                   {finding_with(kind, Status::unknown, source.name + " does not compile for the emulator.",
                                 std::move(built.errors))}};
    }
    Proof proof = proof_of(
        ONPAR_TRY(prove(built.path, dialect == Dialect::cuda ? built.path : original_, {.skips_timing = true})),
        {.lanes = lanes}, subject);
    proof.race = ONPAR_TRY(tools_.take_race(built.path, source.name));
    proof.library = built.path;
    return proof;
  }

  /// The proof with the first barrier that removes the race, which is then kept.
  Result<std::optional<Proof>> add_barrier(const std::vector<int>& race, int& trials) {
    std::vector<size_t> places = barrier_places(source_, race[1]);
    if (race[0] != race[1]) std::ranges::copy(barrier_places(source_, race[0]), std::back_inserter(places));
    for (const size_t place : places) {
      if (barriers_.contains(place) || ++trials > most_barrier_trials) continue;
      Barriers more = barriers_;
      more.insert(place);
      Proof proof = ONPAR_TRY(emulate(source_, launcher_, Dialect::cuda, 32, more));
      if (!proof.passed() && (proof.race.empty() || proof.race == race)) continue;
      barriers_ = more;
      const int line = source_.tokens[place].line;
      figures_.barrier_lines.push_back(line);
      findings_.push_back(
          race_finding(source_, race, Status::warn, fmt::format(" The port has one before line {}.", line)));
      return proof;
    }
    return std::nullopt;
  }

  Result<void> emulate_original() {
    Proof proof = ONPAR_TRY(emulate(source_, launcher_, Dialect::cuda, 32));
    for (int trials = 0; !proof.race.empty();) {
      std::optional<Proof> mended = ONPAR_TRY(add_barrier(proof.race, trials));
      if (!mended) {
        findings_.push_back(race_finding(source_, proof.race, Status::fail, " No added barrier fixes that."));
        return {};
      }
      proof = std::move(*mended);
    }
    if (proof.passed()) {
      original_ = proof.library;
      files_["original.so"] = ONPAR_TRY(bytes_of(original_));
      return {};
    }
    for (Finding& finding : proof.findings) {
      if (finding.id == explained::no_original.id) {
        findings_.push_back(std::move(finding));
      } else {
        findings_.push_back(finding_with(explained::no_original, Status::unknown,
                                         "The CUDA source itself fails on the emulator. " + finding.summary,
                                         std::move(finding.evidence)));
      }
    }
    return {};
  }

  static Result<std::string> bytes_of(const std::string& path) {
    Content content = ONPAR_TRY(open_content(path));
    return read_all(content, 256 * mib);
  }

  Result<Version> version_of(std::string text, Warps warps) const {
    Source source = ONPAR_TRY(tools_.lex(port_name(settings_), std::move(text)));
    return Version{std::move(source), ONPAR_TRY(tools_.lex("launch", to_hip(launcher_, warps, {}, false).text))};
  }

  Result<Version> translated(Warps warps) const {
    Translation translation = to_hip(source_, warps, barriers_, true);
    Version version = ONPAR_TRY(version_of(std::move(translation.text), warps));
    version.warps = warps;
    version.renames = std::move(translation.renames);
    return version;
  }

  /// Halves keep any kernel's bits, in cases that the description lacks too. Whole wavefronts change the order of sums,
  /// so they are for a kernel that asks for the width of a warp, and is within --ulps with them.
  Result<Version> choose_port() {
    if (!figures_.is_generated) return version_of(ONPAR_TRY(read_source(settings_.port)), Warps::wavefronts);
    Version renamed = ONPAR_TRY(translated(Warps::wavefronts));
    const bool asks_width = mentions(source_, "warpSize") || mentions(launcher_, "warpSize");
    if (!asks_width && !calls_warp_functions(source_)) return renamed;
    if (original_.empty()) return translated(Warps::halves);
    Proof proof = ONPAR_TRY(emulate(renamed.source, renamed.launcher, Dialect::hip, 64));
    if (proof.run.verdict != Verdict::unknown) figures_.is_wrong_if_renamed = !proof.passed();
    if (proof.passed() && asks_width && settings_.ulps) {
      wide_proof_ = std::move(proof);
      return renamed;
    }
    proof.run.is_renamed_only = true;
    figures_.runs.push_back(proof.run);
    if (proof.run.verdict == Verdict::fail) renaming_fault_ = std::move(proof.findings[0]);
    return translated(Warps::halves);
  }

  bool note(const Source& port, Proof proof) {
    figures_.runs.push_back(proof.run);
    if (!proof.race.empty()) proof.findings = {race_finding(port, proof.race, Status::fail, "")};
    for (Finding& finding : proof.findings) findings_.push_back(std::move(finding));
    return proof.passed();
  }

  Result<void> check(const Version& port) {
    run_context_.show_progress("compiling for " + settings_.arch);
    Built built = ONPAR_TRY(tools_.for_target(port.source, port.launcher));
    if (built.path.empty()) {
      findings_.push_back(finding_with(explained::does_not_compile, Status::fail,
                                       fmt::format("{} does not compile for {}.", port.source.name, settings_.arch),
                                       std::move(built.errors)));
      return {};
    }
    figures_.level = Level::compiled;
    figures_.compiled = kernels_in(ONPAR_TRY(bytes_of(built.path)));
    if (original_.empty()) return {};

    Proof wide = wide_proof_ ? *wide_proof_ : ONPAR_TRY(emulate(port.source, port.launcher, Dialect::hip, 64));
    if (wide.library.empty()) {
      findings_.push_back(std::move(wide.findings[0]));
      return {};
    }
    figures_.level = Level::emulated;
    is_right_ = note(port.source, std::move(wide));
    if (figures_.is_generated && figures_.runs.size() == 1 && is_right_) figures_.is_wrong_if_renamed = false;
    // A user's port may be for 64 lanes alone, so there this run only tells a lane bug from any other.
    Proof narrow = ONPAR_TRY(emulate(port.source, port.launcher, Dialect::hip, 32));
    if (!figures_.is_generated || !is_right_) {
      figures_.runs.push_back(narrow.run);
    } else {
      is_right_ = note(port.source, std::move(narrow));
    }
    if (is_right_ && settings_.is_on_chip) return run_on_chip(port);
    return {};
  }

  /// Each value of a parameter named `block` gets a proof and a speed of its own.
  Result<void> run_on_chip(const Version& port) {
    run_context_.show_progress("compiling with hipcc");
    Built built = ONPAR_TRY(tools_.for_chip(port.source, port.launcher));
    if (built.path.empty()) {
      findings_.push_back(finding_with(explained::does_not_compile, Status::fail, "hipcc does not compile the port.",
                                       std::move(built.errors)));
      return {};
    }
    std::set<std::optional<int64_t>> blocks;
    for (const prove::Case& each : spec_.cases) blocks.insert(parse_integer(each.call.text("block")));
    double fastest = 0;
    for (const std::optional<int64_t>& block : blocks) {
      prove::Settings it{.target = {.backend = "hip", .device = settings_.device}};
      if (block) it.only["block"] = {std::to_string(*block)};
      const Report<prove::Figures> report = ONPAR_TRY(prove(built.path, original_, it));
      const bool has_run = report.figures.level == Level::on_chip;
      Proof proof = proof_of(report, {.level = Level::on_chip, .block = block}, port.source.name + " on the chip");
      if (!has_run) {
        findings_.push_back(unmet_finding(prove::explained::unavailable, Requirement::positive_evidence,
                                          proof.findings.empty()
                                              ? "The port did not run on a chip."
                                              : "The port did not run on a chip: " +
                                                    std::string(after(proof.findings[0].summary, ": ").value_or(""))));
        return {};
      }
      figures_.level = Level::on_chip;
      environment_ = proof.environment;
      if (proof.run.gbs > fastest) {
        fastest = proof.run.gbs.value_or(0);
        figures_.best_block = block;
      }
      is_right_ = note(port.source, std::move(proof)) && is_right_;
    }
    return {};
  }

  void add_remarks() {
    if (renaming_fault_ && is_right_) {
      findings_.push_back(finding_with(
          explained::warp_size, Status::warn,
          "Renaming alone would be wrong on 64 lanes, so the port keeps warps of 32. " + renaming_fault_->summary,
          renaming_fault_->evidence));
    }
    std::vector<Evidence> lines;
    lines.reserve(figures_.not_carried.size());
    for (const auto& [line, what] : figures_.not_carried)
      lines.push_back({fmt::format("{}:{}", source_.name, line), what});
    if (!lines.empty()) {
      const std::string summary = fmt::format("{} could not be carried{}.", counted(std::ssize(lines), "line"),
                                              figures_.level ? ". The port compiles all the same" : "");
      findings_.insert(findings_.begin(),
                       finding_with(explained::not_carried, figures_.level ? Status::warn : Status::fail, summary,
                                    std::move(lines)));
    }
    for (const Compiled& kernel : figures_.compiled) {
      if (kernel.spilled_registers == 0) continue;
      findings_.push_back(make_finding(
          explained::spills, Status::warn,
          fmt::format("{} spills {}.", kernel.name, counted(kernel.spilled_registers, "vector register"))));
    }
  }

  [[nodiscard]] std::string summary(Verdict verdict) const {
    const std::string& name = figures_.kernel;
    if (!figures_.level) return fmt::format("The port of {} does not compile for {} yet.", name, settings_.arch);
    if (figures_.level == Level::compiled)
      return fmt::format("The port of {} compiles for {}, but could not be checked.", name, settings_.arch);
    if (verdict != Verdict::pass)
      return fmt::format("The port of {} is {}.", name, verdict == Verdict::fail ? "wrong" : "not proved");
    const bool is_exact =
        std::ranges::all_of(figures_.runs, [](const Run& run) { return run.is_renamed_only || run.within_ulps == 0; });
    const std::string claim =
        fmt::format("The port of {} {} in all {}", name,
                    is_exact ? "is bit exact" : fmt::format("matches within {} ulp", settings_.ulps.value_or(0)),
                    counted(std::ssize(spec_.cases), "case"));
    if (figures_.level == Level::on_chip) return claim + ", on the chip.";
    return fmt::format("{}, emulated with 64 lanes. It compiles for {}, and has not run on the chip yet.", claim,
                       settings_.arch);
  }

  [[nodiscard]] std::string next_command() const {
    std::string command = fmt::format("onpar port {} --to hip --port {} --on-chip", shell_word(settings_.source),
                                      shell_word(figures_.file));
    if (settings_.description != usual_description(settings_))
      command += " --description " + shell_word(settings_.description);
    if (settings_.folder != usual_folder(settings_)) command += " --out " + shell_word(settings_.folder);
    if (settings_.arch != Settings().arch) command += " --arch " + settings_.arch;
    if (!settings_.against.empty()) command += " --against " + shell_word(settings_.against);
    if (settings_.backend != Settings().backend) command += " --backend " + settings_.backend;
    return settings_.ulps ? fmt::format("{} --ulps {}", command, *settings_.ulps) : command;
  }

  Result<Ported> finish(const Version& port) {
    add_remarks();
    figures_.file = figures_.is_generated ? fmt::format("{}/{}", settings_.folder, port.source.name) : settings_.port;
    figures_.sha256 = figures_.is_generated ? certificate::to_hex(certificate::sha256(port.source.text))
                                            : ONPAR_TRY(certificate::sha256_of_file(settings_.port));
    figures_.warps = port.warps;
    figures_.renames = port.renames;
    if (figures_.is_generated) files_[port.source.name] = port.source.text;
    if (contains(port.source.text, "\"warp32.h\"")) files_["warp32.h"] = warp32_header();
    if (!launcher_.text.empty()) {
      files_["launch.cu"] = launcher_.text;
      files_["launch.hip"] = port.launcher.text;
    }
    Outcome outcome{.command = "port", .findings = findings_};
    outcome.inputs = {{.name = settings_.source, .kind = "candidate", .is_reference = true},
                      {.name = settings_.description, .kind = "kernel"}};
    if (!figures_.is_generated) outcome.inputs.push_back({.name = settings_.port, .kind = "candidate"});
    outcome.verdict = overall_verdict(is_right_ ? Verdict::pass : Verdict::unknown, outcome.findings);
    outcome.summary = summary(outcome.verdict);
    if (is_right_ && figures_.level == Level::emulated) figures_.next_command = next_command();
    return Ported{make_report(std::move(outcome), environment_, figures_), std::move(files_)};
  }

  const Settings& settings_;
  const RunContext& run_context_;
  prove::KernelSpec spec_;
  Toolchain tools_;
  Source source_, launcher_;
  Barriers barriers_;
  std::string original_;  ///< What `prove` gets as --against. Empty if there is none.
  std::optional<Proof> wide_proof_;
  std::optional<Finding> renaming_fault_;
  bool is_right_ = false;
  Figures figures_;
  Environment environment_;
  std::vector<Finding> findings_;
  std::map<std::string, std::string> files_;
};

}  // namespace

Result<Ported> port_kernel(const Settings& settings, const RunContext& run_context) {
  std::string text = ONPAR_TRY(read_source(settings.source));
  if (!settings.port.empty()) ONPAR_TRY(read_source(settings.port));
  if (!is_regular_file(settings.description))
    return error("{} is missing. It describes the kernel's tensors and its launch; --description names another file",
                 settings.description);
  prove::KernelSpec spec = ONPAR_TRY(prove::find_subject(settings.description));
  Toolchain tools = ONPAR_TRY(
      Toolchain::create(settings.clang, settings.arch, std::filesystem::absolute(settings.source).parent_path()));
  return Porter(settings, run_context, std::move(spec), std::move(tools)).run(std::move(text));
}

}  // namespace onpar::port
