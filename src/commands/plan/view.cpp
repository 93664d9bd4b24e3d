#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "plan/command.h"

namespace onpar::plan {
namespace {

using enum Format;
using report::Paint;

std::string words_of(const Figure& figure, Format format) {
  if (!figure) return "unknown";
  if (format == count) return format_rounded(*figure);
  if (format == money) return format_money(*figure);
  if (format == gib) return fmt::format("{:.2f}", *figure);
  if (format == percent) return format_share(figure);
  return format == seconds ? format_seconds(*figure) : format_number(*figure);
}

std::string words_of(const std::string& words, Format /*format*/) { return words; }
std::string words_of(bool answer, Format /*format*/) { return answer ? "yes" : "no"; }
std::string words_of(State state, Format /*format*/) { return std::string(name_of(state)); }
std::string words_of(const std::variant<std::string, Figure>& either, Format format) {
  return std::visit([&](const auto& held) { return words_of(held, format); }, either);
}

/// One member of a table's row. A column with no title is left out, and one with an axis is also drawn as bars.
struct Cell {
  template <typename Member>
  Cell(std::string_view heading, const Member& shown, Format how = text, std::string_view unit = "")
      : title(heading), axis(unit), format(how), words(words_of(shown, how)), member(&shown) {
    if constexpr (std::is_same_v<Member, Figure>) amount = shown.value_or(0);
  }

  std::string_view title, axis;
  Format format;
  std::string words;
  const void* member;
  double amount = 0;
};

using Cells = std::vector<Cell>;

std::string key_of(const Cell& cell, const Fields& fields) {
  for (const Field& each : fields) {
    if (!each.style.is_flattened && each.value == cell.member) return std::string(each.style.key);
    if (!each.style.is_flattened) continue;
    if (std::string inner = key_of(cell, each.type->fields(each.value)); !inner.empty()) return inner;
  }
  return "";
}

struct Listing {
  TableLayout layout;
  report::Table table;
  report::BarChart chart;
};

/// A row is named by the text that it starts with. The bars of a `sum` each start where the last one ended.
void add_bar(const Cells& cells, bool is_sum, bool breaks, double& level, report::BarChart& chart) {
  const auto drawn = std::ranges::find_if(cells, [](const Cell& cell) { return !cell.axis.empty(); });
  if (drawn == cells.end() || (drawn->amount == 0 && !is_sum)) return;
  chart.unit = drawn->axis;
  report::Bar& bar = chart.bars.emplace_back(report::Bar{cells.front().words, drawn->words});
  for (auto cell = cells.begin() + 1; cell != drawn && cell->format == text; ++cell) bar.label += ", " + cell->words;
  if (drawn->format == gib) bar.value += " GiB";
  if (drawn->amount == 0) return;
  const double from = is_sum && !bar.label.starts_with("total") ? level : 0;
  level = from + drawn->amount;
  bar.spans.push_back({from, level, bar.label.starts_with("left") ? Paint::idle : Paint::ours});
  if (drawn->amount > 0 && !breaks) return;
  bar.spans[0].paint = Paint::loss;
  chart.legend = {{Paint::loss, breaks ? "Breaks a condition" : "Short"}};
}

constexpr bool adds_up = true;

template <typename Row, typename CellsOf>
Listing listing(std::string path, std::string title, std::vector<Row> rows, CellsOf cells_of, bool is_sum = false) {
  Listing made{{std::move(path), std::move(title)}};
  double level = 0;
  for (Row& row : rows) {
    Cells cells = cells_of(row);
    std::erase_if(cells, [](const Cell& cell) { return cell.title.empty(); });
    std::vector<std::string>& line = made.table.rows.emplace_back();
    for (const Cell& cell : cells) {
      line.push_back(cell.words);
      if (&row != &rows.front()) continue;
      made.layout.columns.push_back({key_of(cell, row.described_fields()), std::string(cell.title), cell.format});
      made.table.heading.emplace_back(cell.title);
      made.table.alignment += cell.format == text ? 'l' : 'r';
    }
    bool breaks = false;
    if constexpr (requires { row.prospect; }) breaks = !row.prospect.breaks.empty();
    add_bar(cells, is_sum, breaks, level, made.chart);
  }
  if (std::ranges::count_if(made.chart.bars, [](const report::Bar& bar) { return !bar.spans.empty(); }) < 2)
    made.chart = {};
  return made;
}

/// All that one kind of plan shows.
struct Shown {
  std::vector<report::KeyFigure> key_figures;
  std::vector<Listing> listings;
  std::vector<Listing> memo;
  report::LineChart frontier;

  void lead(std::string label, const Figure& figure, std::string (*words)(double), std::string note = "") {
    if (figure) key_figures.push_back({std::move(label), words(*figure), std::move(note)});
  }

  void lead(std::string label, const std::optional<Range>& range, Format format) {
    if (!range) return;
    key_figures.push_back({std::move(label), words_of(range->likely, format),
                           fmt::format("from {} to {}", words_of(range->low, format), words_of(range->high, format)),
                           format == money});
  }

  void lead_cost(std::string label, const Figure& cost, const std::vector<std::string>& unpriced = {},
                 std::string note = "") {
    if (!cost) note = "never taken as zero";
    if (!unpriced.empty()) note = "with no price for " + listed(unpriced);
    key_figures.push_back(
        {std::move(label), cost ? format_money(*cost) : "Unknown", std::move(note), cost.has_value()});
  }
};

std::string gib_words(double gibs) { return format_gib(gibs * 0x1p30); }
std::string share_words(double share) { return format_share(share); }

Cells memory_cells(const MemoryPart& it) { return {{"Part", it.part}, {"GiB", it.gib, gib, "GiB"}}; }

Cells bill_cells(const BillRow& it) {
  return {{"Item", it.item},
          {"Quantity", it.quantity, number},
          {"Unit", it.unit},
          {"Price", it.price, money},
          {"Cost", it.cost, money, "cost"}};
}

Cells range_cells(const RangeInWords& it) {
  return {{"Figure", it.name}, {"Low", it.low, number}, {"Likely", it.likely, number}, {"High", it.high, number}};
}

/// One curve for each option, along which its clients double.
report::LineChart frontier_chart(const std::vector<FrontierPoint>& points) {
  constexpr std::array paints{Paint::ours, Paint::reference, Paint::other};
  const bool is_priced = !points.empty() && points.front().cost_per_million_tokens;
  report::LineChart chart{is_priced ? "cost of a million output tokens" : "GPU-hours for a million output tokens",
                          "TPOT in ms"};
  for (const FrontierPoint& point : points) {
    const Figure& cost = is_priced ? point.cost_per_million_tokens : point.gpu_hours_per_million_tokens;
    if (!cost || !point.tpot_ms) continue;
    if (chart.curves.empty() || chart.curves.back().name != point.option) {
      chart.curves.push_back({paints.at(chart.curves.size() % paints.size()), point.option});
      chart.legend.emplace_back(chart.curves.back().paint, point.option);
    }
    chart.curves.back().points.emplace_back(*point.tpot_ms, *cost);
  }
  return chart;
}

void add_forecast(const ServeFigures& plan, Shown& shown) {
  const ForecastFigures& forecast = *plan.forecast;
  const auto option_cells = [&](const ServeOption& it) -> Cells {
    return {{"Deployment", it.name},      {"Replicas", it.replicas, count},
            {"GPUs", it.gpus, number},    {"TTFT", it.ttft_s, seconds},
            {"TPOT", it.tpot_s, seconds}, {plan.cost_per_hour ? "An hour" : "", it.cost_per_hour, money},
            {"Targets", it.outcome}};
  };
  const auto point_cells = [&](const FrontierPoint& it) -> Cells {
    return {{"Clients", it.concurrency, count},
            {"TTFT ms", it.ttft_ms, number},
            {"TPOT ms", it.tpot_ms, number},
            {"Tokens/s", it.tokens_per_s, count},
            {"GPU-h a million", it.gpu_hours_per_million_tokens, number},
            {plan.cost_per_hour ? "Cost a million" : "", it.cost_per_million_tokens, money}};
  };
  std::vector<FrontierPoint> own = plan.frontier;
  std::erase_if(own, [&](const FrontierPoint& point) { return point.option != plan.frontier.front().option; });
  const bool has_choice = plan.options.size() > 1;
  // The options say more than the smallest shapes do.
  if (has_choice) shown.listings.erase(shown.listings.begin());
  shown.listings.insert(shown.listings.begin(),
                        {listing("forecast.ranges",
                                 fmt::format("Forecast means, with 80% ranges{}",
                                             forecast.is_narrowed ? " narrowed by a measurement" : ""),
                                 forecast.ranges, range_cells),
                         listing("options",
                                 plan.cost_per_hour ? "Deployments, the cheapest first"
                                                    : "Deployments, by fewest GPUs; --prices ranks by cost",
                                 has_choice ? plan.options : std::vector<ServeOption>(), option_cells),
                         listing("frontier", "Cost against latency, for one replica", own, point_cells)});
  shown.frontier = frontier_chart(plan.frontier);
  for (const auto& [label, range] : {std::pair("TTFT", forecast.ttft_ms), {"TPOT", forecast.tpot_ms}}) {
    shown.lead(label, range.value, format_duration,
               fmt::format("from {} to {}", format_duration(range.low), format_duration(range.high)));
  }
}

Shown shown_of(const ModelFigures& model, const ServeFigures& plan) {
  const auto floor_cells = [](const NamedFloor& it) -> Cells {
    return {{"Time", it.name}, {"At least", it.floor_s, seconds}};
  };
  const auto shape_cells = [](bool of_chips) {
    return [of_chips](const TriedShape& it) -> Cells {
      return {{of_chips ? "Chip" : "", it.gpu},
              {"Shape", it.shape},
              {"GPUs", it.gpus, count, of_chips ? "GPUs" : ""},
              {"GiB", it.visible_gib, gib},
              {"KV tokens", it.kv_tokens, count, "tokens of KV cache"},
              {"Requests", it.max_concurrency, count},
              {"TTFT floor", it.ttft_floor_s, seconds},
              {"TPOT floor", it.tpot_floor_s, seconds},
              {"Outcome", it.outcome}};
    };
  };
  const std::string visible = model.visible_gib ? gib_words(*model.visible_gib) : "memory";
  Shown shown{
      .listings = {listing("chips", "The smallest shape of each chip, by fewest GPUs and then the smallest chip",
                           plan.chips, shape_cells(true)),
                   listing("memory", fmt::format("Memory of each GPU, of the {} that CUDA sees", visible), model.memory,
                           memory_cells, adds_up),
                   listing("latency", "Lower bounds, from the data sheet", plan.latency, floor_cells),
                   listing("shapes", fmt::format("Shapes of {}, from the smallest", plan.shape.gpu), plan.shapes,
                           shape_cells(false))}};
  shown.lead("GPUs", plan.shape.gpus, format_number,
             plan.shape.gpu +
                 (plan.replicas > 1.0 ? fmt::format(", in each of {} replicas", format_rounded(*plan.replicas)) : ""));
  shown.lead("Requests at once", plan.max_concurrency, format_number, "at most, at the full context");
  if (plan.forecast) {
    add_forecast(plan, shown);
  } else {
    shown.lead("TPOT", plan.floors.tpot_ms, format_duration, "a lower bound");
  }
  shown.lead_cost("Cost an hour", plan.cost_per_hour);
  return shown;
}

std::string layouts_title(const TrainFigures& plan) {
  const std::string tried = words_of(plan.layouts_tried, count);
  // Release 0.1.0 listed whatever fitted.
  const Figure& good = plan.layouts_with_headroom ? plan.layouts_with_headroom : plan.layouts_fitting;
  if (good.value_or(0) == 0) return fmt::format("The leanest layout of {} tried", tried);
  return fmt::format("The fastest layouts, of {} that fit{} among {} tried", words_of(good, count),
                     plan.layouts_with_headroom ? " with headroom" : "", tried);
}

Shown shown_of(const ModelFigures& model, const TrainFigures& plan) {
  const auto layout_cells = [](const LayoutFigures& it) -> Cells {
    return {{"Layout", it.name},
            {"Micro", it.micro_batch, count},
            {"Recompute", it.recompute},
            {"GiB", it.needed_gib, gib},
            {"Step", it.step_s, seconds, "seconds a step"},
            {"Comm.", it.communication_share, percent},
            {"Bubble", it.bubble_share, percent},
            {"MFU", it.mfu, percent}};
  };
  const auto moment_cells = [](const MomentFigures& it) -> Cells {
    return {{"During", it.moment}, {"GiB", it.gib, gib, "GiB"}};
  };
  const auto step_cells = [](const StepPart& it) -> Cells {
    return {{"Part", it.part}, {"Time", it.seconds, seconds, "seconds"}, {"Share", it.share, percent}};
  };
  const bool is_staged = plan.peak_stage && plan.layout.pp.value_or(1) > 1;
  const std::string stage = is_staged ? " of stage " + format_rounded(*plan.peak_stage) : "";
  Shown shown{
      .listings = {
          listing("ranges", model.fits == false ? "Estimates, if there were the memory" : "Estimates", plan.ranges,
                  range_cells),
          listing("layouts", layouts_title(plan), plan.layouts, layout_cells),
          listing("memory", fmt::format("Memory of a GPU{} at its peak, in {}", stage, plan.peak_moment), model.memory,
                  memory_cells, adds_up),
          listing("moments", "Allocated through a step", plan.moments, moment_cells),
          listing("step", "One step, with only the communication that is not hidden", plan.step, step_cells, adds_up)}};
  shown.lead("Memory of each GPU", plan.needed_gib, gib_words,
             model.visible_gib ? "of " + gib_words(*model.visible_gib) : "");
  shown.lead("Tokens a second", plan.tokens_per_second, number);
  shown.lead("Days", plan.days, number);
  shown.lead("Cost", plan.cost, money);
  if (!plan.cost) shown.lead_cost("Cost", {});
  return shown;
}

Shown shown_of(const BurstFigures& plan, const std::vector<BillRow>& bill) {
  const bool has_home =
      std::ranges::count(plan.designs, "separate", &DesignFigures::home_gpus) < std::ssize(plan.designs);
  const auto offer_cells = [](const OfferFigures& it) -> Cells {
    return {{"Offer", it.name},
            {"Has data", it.has_data},
            {"Confirmed", it.confirmed_gpus, count},
            {"Price", it.price, money},
            {"Reclaimed GPU-h", it.reclaimed_gpu_hours, count},
            {"Days", it.prospect.days, number},
            {"Priced total", it.prospect.total_cost, money, "cost"},
            {"Breaks", it.prospect.obstacle}};
  };
  const auto design_cells = [&](const DesignFigures& it) -> Cells {
    return {{"Data", it.data},
            {"Checkpoints", it.checkpoints},
            {has_home ? "Home GPUs" : "", it.home_gpus},
            {"Days", it.prospect.days, number},
            {"Idle GPU-h", it.idle_gpu_hours, count},
            {"Egress TB", it.egress_tb, number},
            {plan.total_cost ? "Priced total" : "", it.prospect.total_cost, money, "cost"},
            {"Breaks", it.prospect.obstacle}};
  };
  const auto risk_cells = [&](const Risk& it) -> Cells {
    return {{"Risk", it.risk},
            {"GPU-hours", it.gpu_hours, count},
            {plan.total_cost ? "Cost" : "", it.cost, money},
            {"Defence", it.defence}};
  };
  const auto flip_cells = [](const Flip& it) -> Cells {
    return {{"Assumption", it.assumption}, {"Now", it.now}, {"Flips", it.threshold}, {"To", it.outcome}};
  };
  const auto condition_cells = [](const Condition& it) -> Cells {
    return {{"Condition", it.statement}, {"State", it.state}, {"Because", it.reason}};
  };
  std::vector<Condition> conditions = plan.memo.conditions;
  std::ranges::stable_sort(conditions, std::greater(), &Condition::state);
  Shown shown{.key_figures = {{"Decision", report::key_text(plan.memo.decision)}},
              .listings = {listing("offers", "Offers, the best first", plan.offers, offer_cells),
                           listing("designs", "Designs, the best first", plan.designs, design_cells),
                           listing("bill", "Cost of the best design", bill, bill_cells, adds_up)},
              .memo = {listing("memo.risks", "Risks, by what is at stake", plan.memo.risks, risk_cells),
                       listing("memo.flips", "What would flip it, besides a change in a condition", plan.memo.flips,
                               flip_cells),
                       listing("memo.conditions", "Conditions", conditions, condition_cells)}};
  shown.memo.back().table.alignment = "lsl";
  shown.lead_cost("Cost", plan.total_cost, plan.unpriced, "with the buffer");
  if (!plan.designs.empty()) {
    shown.lead("Staging the data", plan.designs.front().staging_hours,
               [](double hours) { return format_number(hours, "h"); });
  }
  shown.lead("GPU-hours of work", plan.gpu_hours, format_number);
  return shown;
}

Shown shown_of(const CostFigures& plan, const std::vector<BillRow>& bill) {
  const PricedShape& best = plan.best;
  const auto shape_cells = [&](const PricedShape& it) -> Cells {
    return {{"Shape", it.name},
            {"Replicas", it.replicas, count},
            {"GPUs", it.gpus, count},
            {best.demand_per_second || best.headroom ? "Headroom" : "", it.headroom, percent},
            {"Utilization", it.utilization, percent},
            {"A month", it.cost_per_month, money},
            {"A thousand", it.cost_per_thousand, money, "cost of a thousand"},
            {best.api_cost_per_result ? "Break-even" : "", it.break_even_utilization, percent}};
  };
  Shown shown{.listings = {listing("shapes", "Shapes, the cheapest good result first", plan.shapes, shape_cells),
                           listing("bill", "A month of " + best.name, bill, bill_cells, adds_up)}};
  shown.lead_cost("Cost of 1,000 results", best.cost_per_thousand, best.unpriced, "that met their targets");
  shown.lead_cost("Cost a month", best.cost_per_month, best.unpriced);
  shown.lead("Utilization", best.utilization, share_words);
  shown.lead("Break-even utilization", best.break_even_utilization, share_words, "below it, the API is cheaper");
  return shown;
}

Shown shown_of(const Figures& figures) {
  const ModelFigures model = figures.model.value_or(ModelFigures());
  Shown shown;
  if (figures.kind == PlanKind::serve && figures.serve) shown = shown_of(model, *figures.serve);
  if (figures.kind == PlanKind::train && figures.train) shown = shown_of(model, *figures.train);
  if (figures.kind == PlanKind::burst && figures.burst) shown = shown_of(*figures.burst, figures.bill);
  if (figures.kind == PlanKind::cost && figures.cost) shown = shown_of(*figures.cost, figures.bill);
  std::erase_if(shown.listings, [](const Listing& each) { return each.table.rows.empty(); });
  return shown;
}

void add_working(const Figures& figures, report::Page& page) {
  report::Facts arithmetic;
  for (const Working& line : figures.arithmetic)
    arithmetic.push_back({line.name, fmt::format("{} = {}", line.result, line.formula), report::Tone::plain});
  page.add({"Arithmetic", {arithmetic}});

  report::Facts by_source;
  for (const Assumption& each : figures.assumptions) {
    auto known = std::ranges::find(by_source, each.source, &report::Fact::label);
    if (known == by_source.end()) known = by_source.insert(known, {each.source, "", report::Tone::plain});
    known->text += fmt::format("{}{}: {}", known->text.empty() ? "" : "; ", each.name, each.value);
  }
  page.add({"Assumptions", {by_source}});
}

void add_memo(const Memo& memo, const std::vector<Listing>& listings, report::Page& page) {
  page.add({"Memo: " + memo.decision,
            {report::Paragraph{memo.recommendation}, report::Paragraph{memo.placement}},
            report::Detail::summary});
  for (const Listing& each : listings) page.add({each.layout.title, {each.table}, report::Detail::summary});
  report::Facts remedies;
  for (const Condition& condition : memo.conditions) remedies.push_back({condition.id, condition.remedy});
  page.add({"To do", {remedies}, report::Detail::summary});
  page.says_what_to_do = true;
}

}  // namespace

void view(const Report<Figures>& result, report::Page& page) {
  const Figures& figures = result.figures;
  const Shown shown = shown_of(figures);
  page.key_figures = shown.key_figures;
  // A memo's findings are its conditions, which it shows itself.
  if (shown.memo.empty()) page.add({"", {report::open_findings(result.outcome)}});
  if (figures.serve) page.add({"The engine's command", {report::Code{figures.serve->engine_command}}});
  if (figures.train) page.add({"The launcher's command", {report::Code{figures.train->launch_command}}});
  for (const auto& [layout, table, chart] : shown.listings) {
    const bool says_little_more = page.has_charts && !chart.bars.empty() && table.heading.size() <= 3;
    const report::Section folded{.title = "The figures", .blocks = {table}, .is_folded = true};
    const report::Block drawn = layout.path == "frontier" ? report::Block(shown.frontier) : chart;
    page.add({layout.title, {drawn, says_little_more ? report::Block(folded) : table}});
  }
  add_working(figures, page);
  if (!shown.memo.empty()) add_memo(figures.burst->memo, shown.memo, page);
}

std::vector<Term> terms(const Report<Figures>& result) {
  const std::vector<Assumption>& assumptions = result.figures.assumptions;
  if (assumptions.empty()) return {};
  std::vector<Term> all{
      {"Estimated", fmt::format("From {}, and not measured.", counted(std::ssize(assumptions), "assumption"))}};
  std::vector<std::string> prices;
  for (const Assumption& each : assumptions) {
    if (each.name.ends_with("price")) prices.push_back(each.name + " " + each.value);
  }
  if (!prices.empty()) all.push_back({"Typed in", fmt::format("Prices: {}.", join(prices, "; "))});
  return all;
}

std::vector<TableLayout> table_layouts(const Figures& figures) {
  const Shown shown = shown_of(figures);
  std::vector<TableLayout> layouts;
  for (const auto* listings : {&shown.listings, &shown.memo}) {
    for (const Listing& each : *listings) layouts.push_back(each.layout);
  }
  return layouts;
}

}  // namespace onpar::plan
