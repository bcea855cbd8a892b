// Tables with a coloured cell for each element. Their styles are inline, which Jupyter keeps even
// in a notebook that it does not trust.
#include <heddle/notebook.h>

#include <algorithm>
#include <iomanip>
#include <set>

#include "dsl/support/html.h"
#include "runtime/text.h"

namespace heddle {
namespace {

using html::escaped;

struct Cell {
  std::string text, colour;
  std::string note = {};
};

std::string hsl(int hue, int saturation, double lightness) {
  return cat("hsl(", hue, ",", saturation, "%,", std::lround(lightness), "%)");
}

// The last axis runs across, and all the others down.
View grid(const std::string& title, const Array::Sizes& shape, int64_t most_columns,
          const std::function<Cell(int64_t)>& cell_at) {
  constexpr int64_t kMostRows = 16;
  const int64_t width = shape.empty() ? 1 : shape.back();
  int64_t height = width == 0 ? 0 : 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) height *= shape[axis];
  const int64_t rows = std::min(height, kMostRows), columns = std::min(width, most_columns);
  const std::string caption = title + (rows < height || columns < width
                                           ? cat(" (the first ", rows, " of ", height,
                                                 " rows, and ", columns, " of ", width, " columns)")
                                           : "");
  std::ostringstream page, text;
  page << "<div style='margin:8px 0 2px;font-size:13px'>" << escaped(caption)
       << "</div><table style='border-collapse:collapse;table-layout:auto;margin:0;color:#111;"
          "font-family:monospace;font-size:11px'>";
  text << caption;
  for (int64_t row = 0; row < rows; ++row) {
    const bool starts_a_slice = shape.size() > 2 && row > 0 && row % shape[shape.size() - 2] == 0;
    page << (starts_a_slice ? "<tr style='color:#111;border-top:6px solid #fff'>"
                            : "<tr style='color:#111'>");
    text << (starts_a_slice ? "\n\n" : "\n");
    for (int64_t column = 0; column < columns; ++column) {
      const Cell cell = cell_at(row * width + column);
      page << "<td style='padding:2px 3px;min-width:14px;border:1px solid #fff;background:"
           << cell.colour << "'"
           << (cell.note.empty() ? "" : cat(" title='", escaped(cell.note), "'")) << ">"
           << escaped(cell.text) << "</td>";
      text << " " << std::setw(most_columns > 32 ? 3 : 6) << cell.text;
    }
    page << "</tr>";
  }
  return {page.str() + "</table>", text.str()};
}

View stacked(const std::vector<View>& views) {
  return {join(views, "", std::mem_fn(&View::html)), join(views, "\n", std::mem_fn(&View::text))};
}

// Who touched each element, for one of block, warp and lane.
View grid_of_owners(const std::string& title, const Array::Sizes& shape,
                    const std::vector<Touch>& touches, int (*owner_of)(const Touch&),
                    std::string (*colour_of)(int)) {
  std::map<int64_t, std::set<int>> owners;
  for (const Touch& touch : touches) owners[touch.element].insert(owner_of(touch));
  const bool is_shared = std::any_of(owners.begin(), owners.end(),
                                     [](const auto& pair) { return pair.second.size() > 1; });
  return grid(title + (is_shared ? " (+ means others too)" : ""), shape, 40, [&](int64_t at) {
    const std::set<int>& all = owners[at];
    if (all.empty()) return Cell{"·", "#eee"};
    return Cell{cat(*all.begin(), all.size() > 1 ? "+" : ""), colour_of(*all.begin()),
                all.size() > 1 ? join(all, ", ") : ""};
  });
}

// Neighbours differ most when hues go round by the golden angle.
std::string distinct_colour(int number) {
  return hsl((210 + number % 360 * 137) % 360, 65, 80);
}

std::string lane_colour(int lane) {
  return hsl(50 + lane * 7, 70, lane % 2 == 0 ? 85 : 74);
}

Array::Sizes shape_of(const Module& module, std::vector<Value> inputs, const std::string& tensor) {
  size_t given = 0, written = 0;
  for (const heddle_parameter& parameter : module.parameters()) {
    if (parameter.name == tensor && parameter.role != HEDDLE_OUTPUT)
      return inputs[given].array->shape();
    if (parameter.name == tensor) break;
    given += parameter.role != HEDDLE_OUTPUT ? 1 : 0;
    written += parameter.role == HEDDLE_OUTPUT || parameter.role == HEDDLE_IN_PLACE ? 1 : 0;
  }
  // Copies, since the run may overwrite some.
  for (Value& input : inputs) {
    if (input.array) input = input.array->copy();
  }
  return module.run(inputs)[written].shape();
}

}  // namespace

View view(const Array& array, const std::string& title) {
  double greatest = 0;
  for (int64_t i = 0; i < std::min<int64_t>(array.count(), 1 << 20); ++i)
    greatest = std::max(greatest, std::isfinite(array.get(i)) ? std::abs(array.get(i)) : 0);
  const std::string caption = cat(title, title.empty() ? "" : ": ", type_name(array.type()), "[",
                                  join(array.shape(), ","), "]");
  return grid(caption, array.shape(), 24, [&](int64_t at) {
    const double value = array.get(at);
    if (!std::isfinite(value)) return Cell{std::isnan(value) ? "nan" : cat(value), "#ccc"};
    const bool is_whole =
        (value == std::floor(value) || std::abs(value) >= 100) && std::abs(value) < 1e15;
    return Cell{
        is_whole ? html::number(value, 0) : cat(std::setprecision(3), value),
        hsl(value < 0 ? 215 : 24, 90, 96 - 36 * (value == 0 ? 0 : std::abs(value) / greatest))};
  });
}

View view(const std::vector<Array>& arrays) {
  std::vector<View> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(view(array, cat("[", views.size(), "]")));
  return stacked(views);
}

View view_threads(const Module& module, const std::vector<Value>& inputs,
                  const std::string& tensor) {
  std::vector<Touch> touches = module.touches(inputs, tensor);
  // Blocks of different kernels have nothing in common, so it shows the last to touch the tensor.
  const auto stores = std::find_if(touches.rbegin(), touches.rend(), std::mem_fn(&Touch::is_store));
  const Touch last = stores != touches.rend() ? *stores
                     : touches.empty()        ? Touch()
                                              : touches.back();
  const auto is_other = [&](const Touch& touch) {
    return touch.kernel != last.kernel || touch.is_store != last.is_store;
  };
  touches.erase(std::remove_if(touches.begin(), touches.end(), is_other), touches.end());

  const Array::Sizes shape = shape_of(module, inputs, tensor);
  const std::string what =
      cat(" that ", last.is_store ? "stores" : "loads", " each element of ", tensor);
  return stacked(
      {grid_of_owners(
           "The block" + what, shape, touches, [](const Touch& t) { return t.block; },
           distinct_colour),
       grid_of_owners(
           "Its warp", shape, touches, [](const Touch& t) { return t.thread / 32; },
           distinct_colour),
       grid_of_owners(
           "Its lane", shape, touches, [](const Touch& t) { return t.thread % 32; }, lane_colour)});
}

View view(const std::vector<Grade>& grades) {
  const auto ratio = [](int64_t part, int64_t whole, int decimals) {
    return html::number(
        static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1)), decimals);
  };
  const std::string rows = join(grades, "", [&](const Grade& grade) {
    return cat("<tr><td>", escaped(grade.kernel), "<td>", grade.lanes / 32, "<td>",
               grade.sectors_touched, "<td>",
               ratio(grade.sectors_touched * 32, grade.bytes_needed, 2), "<td>",
               grade.bank_conflicts, "<td>", ratio(grade.idle_lanes * 100, grade.lanes, 0), "%");
  });
  return {cat("<table style='margin:4px "
              "0;table-layout:auto'><tr><th>Kernel<th>Requests<th>Sectors<th>Bytes moved / needed"
              "<th>Bank conflicts<th>Idle lanes",
              rows, "</table>"),
          join(grades, "\n")};
}

}  // namespace heddle
