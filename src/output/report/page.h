#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/charts.h"
#include "result/document.h"

// A command's view fills one Page, which the terminal, Markdown and HTML all draw. So they cannot disagree.

namespace onpar::report {

enum class Tone { plain, strong, faint, bad, doubtful, good };

Tone tone_of(Status status);

/// Where a section shows.
enum class Detail {
  summary,  ///< Everywhere, and on the HTML report's first screen.
  normal,   ///< In the terminal and in HTML.
  full,     ///< In HTML alone.
};

struct Paragraph {
  std::string text;
  Tone tone = Tone::plain;
};

/// To be copied, and so never wrapped. It may have several lines.
struct Code {
  std::string text;
};

struct Fact {
  std::string label;
  std::string text;
  Tone tone = Tone::strong;  ///< Of the label.
};

/// Texts beside their labels. One with no text is left out.
using Facts = std::vector<Fact>;

/// A column whose cells are all empty is left out. HTML folds a long table.
struct Table {
  std::string alignment;  ///< 'l' or 'r' for each column, or 's' for the name of a status or a verdict.
  std::vector<std::string> heading;
  std::vector<std::vector<std::string>> rows;
  size_t most_rows = 200;    ///< In the terminal and Markdown, which count the rest.
  bool is_sortable = false;  ///< In HTML, by a click on a heading. Cells of 'r' columns must start with their number.
};

/// Where the terminal lists these findings, with their evidence and fixes. Markdown and HTML have a place of their own.
struct FindingList {
  std::vector<Finding> findings;
};

/// Those that fail, warn or are unknown.
FindingList open_findings(const Outcome& outcome);

struct Section;

/// Only HTML draws charts. A block with nothing in it is left out, and so is a section of such blocks.
class Block {
 public:
  Block(Paragraph content);
  Block(Code content);
  Block(Facts content);
  Block(Table content);
  Block(FindingList content);
  Block(BarChart content);
  Block(LineChart content);
  Block(Roofline content);
  Block(HeatMap content);
  Block(Timeline content);
  Block(Section content);

  struct Content;  ///< In block_content.h, for the renderers.
  [[nodiscard]] const Content& content() const { return *content_; }

 private:
  std::shared_ptr<const Content> content_;
};

struct Section {
  std::string title;  ///< May be empty.
  std::vector<Block> blocks;
  Detail detail = Detail::normal;  ///< Inside another section, only `full` makes a difference.
  std::string lead;                ///< How to read it, in HTML alone.
  bool is_folded = false;          ///< In HTML it opens on a click.
};

struct KeyFigure {
  std::string label;
  std::string value;
  std::string note;
  bool is_money = false;  ///< The value is an amount, which gets the result's currency.
};

/// What a command shows beside the verdict, the findings and the inputs, which are shown for every command alike.
struct Page {
  bool has_charts = true;              ///< False if none will be drawn, so that a view can skip costly ones.
  std::vector<KeyFigure> key_figures;  ///< Tiles in HTML, and a table in Markdown.
  std::vector<Section> sections;
  bool says_what_to_do = false;  ///< So that the first screen need not show the top findings as well.
  std::optional<Outcome> about;  ///< The result whose verdict heads a report, if it is not this one.

  void add(Section section) { sections.push_back(std::move(section)); }
};

/// Says the result's currency, if it has one, on the tiles and below the tables.
void add_currency(const Outcome& outcome, Page& page);

/// A pass with no bar is only "done".
std::string_view headline_verdict(const Outcome& outcome);

/// "Peak allocated bytes" for "peak_allocated_bytes".
std::string key_text(std::string_view key);

}  // namespace onpar::report
