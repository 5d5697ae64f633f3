#include "sphere/output/figure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>

#include "base/fail.h"
#include "base/parallel.h"

namespace rondo::sphere {
namespace {

constexpr Rgb kInk = {0x1F, 0x23, 0x28};
constexpr Rgb kFaintInk = {0x59, 0x63, 0x6E};
constexpr Rgb kWarningInk = {0xB4, 0x23, 0x18};
constexpr double kMarginEms = 1.6;
constexpr double kLineEms = 1.4;

std::string title_of(const Source& source) { return std::filesystem::path(source.name).stem(); }

void check_picture_size(int64_t width, int64_t height) {
  if (std::max(width, height) > Figure::kMostPixels)
    fail("a picture has at most {} pixels a side, but these panels need {} by {}; choose a smaller --size",
         Figure::kMostPixels, width, height);
}

// Shrinks the letters if the text would be wider than `room`.
void write_within(Canvas& canvas, double x, double baseline, double room, const std::string& text, Pen pen) {
  pen.size *= std::min(1.0, room / std::max(text_width(text, pen), 1.0));
  canvas.write(x, baseline, text, pen);
}

}  // namespace

Figure::Figure(Experiment experiment, Grid grid, std::span<const float> points, FigureStyle style)
    : experiment_(std::move(experiment)), grid_(std::move(grid)), style_(std::move(style)) {
  const std::vector<std::string>& fields = experiment_.model.fields();
  const std::vector<SweepAxis>& sweep = experiment_.sweep;
  if (fields.empty()) fail("{} returns no field to draw", experiment_.model.source().name);
  if (style_.fields.empty())
    style_.fields.assign(fields.begin(), sweep.empty() ? fields.end() : fields.begin() + 1);
  for (const std::string& field : style_.fields)
    if (std::ranges::count(fields, field) == 0)
      fail("{} has no field '{}' to draw; it has {}. A line that starts with %#fields names others",
           experiment_.model.source().name, field, fmt::join(fields, ", "));

  const auto runs = static_cast<int>(experiment_.runs());
  columns_ = sweep.size() > 1 ? static_cast<int>(sweep.back().values.size())
             : runs <= 5      ? runs
                              : static_cast<int>(std::ceil(std::sqrt(1.5 * runs)));
  rows_ = (runs + columns_ - 1) / columns_;
  const bool is_globe = style_.view == FigureStyle::View::Globe;
  const int size =
      style_.size.value_or(std::clamp(1600 / std::max(columns_, rows_), 96, is_globe ? 560 : 840));
  check_picture_size(int64_t{size} * columns_ * std::ssize(style_.fields),
                     int64_t{size} * rows_ / (is_globe ? 1 : 2));
  if (is_globe) globe_.emplace(grid_, points);
  projection_ = project(size, 0);
  arrange();
}

Projection Figure::project(int width, double rotation) const {
  if (globe_) return globe_->project(width, style_.latitude, style_.longitude - rotation);
  return style_.view == FigureStyle::View::Map ? Projection::equirectangular(width, grid_.lmax())
                                               : Projection::mollweide(width, grid_.lmax());
}

int Figure::ems(double count) const { return static_cast<int>(std::lround(count * em_)); }

// A line for each axis but the last, which runs across.
std::vector<std::string> Figure::row_labels(int row) const {
  const Values point = experiment_.swept(int64_t{row} * columns_);
  std::vector<std::string> labels;
  for (size_t i = 0; i + 1 < experiment_.sweep.size(); ++i)
    labels.push_back(describe_values({*point.find(experiment_.sweep[i].name)}));
  return labels;
}

void Figure::arrange() {
  const int panel = projection_->width(), blocks = static_cast<int>(style_.fields.size());
  em_ = std::max(12.0, std::min(panel * std::sqrt(1.0 * columns_ * rows_ * blocks) / 46, panel / 9.0));

  const bool has_degrees = style_.view == FigureStyle::View::Map && experiment_.sweep.empty();
  int indent = has_degrees ? ems(3) : 0;
  for (int row = 0; row < rows_; ++row)
    for (const std::string& label : row_labels(row))
      indent = std::max(indent, static_cast<int>(text_width(label, {.size = em_})) + ems(1));
  column_pitch_ = panel + ems(0.8);
  block_width_ = (columns_ - 1) * column_pitch_ + panel;
  block_pitch_ = std::max(block_width_, ems(14)) + indent + ems(3);
  const int content = (blocks - 1) * block_pitch_ + indent + block_width_;
  width_ = std::max({content, blocks * block_pitch_ - ems(3), ems(24)}) +
           2 * ems(kMarginEms + (has_degrees ? 0.5 : 0));
  left_ = (width_ - content) / 2 + indent;

  std::vector<std::string> items;
  const auto list = [&](const std::vector<Parameter>& parameters) {
    for (const Parameter& parameter : parameters)
      if (const auto value = experiment_.values.find(parameter.name); value != experiment_.values.end())
        items.push_back(describe_values({*value}));
  };
  list(experiment_.model.parameters());
  if (experiment_.geometry) list(experiment_.geometry->parameters());
  items.push_back(fmt::format("lmax {}", experiment_.lmax));
  items.push_back(fmt::format("noise seed {}", experiment_.seed));
  for (const std::string& item : items) {
    const std::string longer = caption_.empty() ? "" : caption_.back() + "  ·  " + item;
    if (!longer.empty() && text_width(longer, {.size = 0.9 * em_}) <= width_ - 2 * ems(kMarginEms)) {
      caption_.back() = longer;
    } else {
      caption_.push_back(item);
    }
  }

  // Every panel of a sweep along one axis has a label above it. In other sweeps, only the first row has.
  const double label = experiment_.sweep.empty() ? 0 : 1.6;
  top_ = ems(kMarginEms + 2.6 + kLineEms * static_cast<double>(caption_.size()) + label);
  row_pitch_ = projection_->height() + ems(experiment_.sweep.size() == 1 ? 0.8 + label : 0.8);
  bar_top_ = top_ + (rows_ - 1) * row_pitch_ + projection_->height() + ems(has_degrees ? 2.8 : 1.5);
  height_ = bar_top_ + ems(kColorBarEms + kMarginEms - 0.3);
  width_ += width_ % 2;
  height_ += height_ % 2;
  check_picture_size(width_, height_);
}

ColorRange Figure::range_of(const Snapshot& snapshot, const std::string& field) const {
  if (style_.range) return *style_.range;
  double low = std::numeric_limits<double>::infinity(), high = -low;
  const bool all_stopped = std::ssize(snapshot.blow_ups) == experiment_.runs();
  for (int64_t run = 0; run < experiment_.runs(); ++run) {
    if (!all_stopped && find_blow_up(snapshot, run) != nullptr) continue;
    for (const double value :
         std::span(snapshot.fields.at(field)).subspan(run * grid_.npts(), grid_.npts())) {
      if (!std::isfinite(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  const double largest = std::max(-low, high);
  if (largest <= 0) return {-1, 1};
  if (style_.colormap == "coolwarm" && low < 0 && high > 0) return {-largest, largest};
  // A field that is uniform but for its rounding gets one colour.
  if (high - low < 1e-5 * largest) return {low - 0.01 * largest, high + 0.01 * largest};
  return {low, high};
}

void Figure::draw_heading(Canvas& canvas, const Snapshot& snapshot) const {
  const int margin = ems(kMarginEms), baseline = margin + ems(1.1);
  std::string clock = fmt::format("step {}", snapshot.step);
  const auto swept = [](const SweepAxis& axis) { return axis.name == "dt"; };
  if (std::ranges::none_of(experiment_.sweep, swept))
    clock += fmt::format("    t = {:g}", std::ranges::max(snapshot.time));
  const Pen clock_pen = {.size = em_, .color = kInk, .align = Pen::Align::Right};
  canvas.write(width_ - margin, baseline, clock, clock_pen);

  std::string title = title_of(experiment_.model.source());
  if (experiment_.geometry) title += " on " + title_of(experiment_.geometry->source());
  const double room = width_ - 2 * margin - std::max(text_width(clock, clock_pen) + em_, 12 * em_);
  write_within(canvas, margin, baseline, std::max(room, em_), title,
               {.size = 1.35 * em_, .color = kInk, .bold = true});
  for (int line = 0; line < std::ssize(caption_); ++line)
    canvas.write(margin, baseline + ems(0.2 + kLineEms * (line + 1)), caption_[line],
                 {.size = 0.9 * em_, .color = kFaintInk});
}

void Figure::draw_degrees(Canvas& canvas, int left, int top) const {
  const int width = projection_->width(), height = projection_->height(), line = std::max(1, ems(1.0 / 14));
  const int spacing = width > 24 * em_ ? 60 : 180;
  const auto label = [](int degrees, const char* below, const char* above) {
    return fmt::format("{}°{}", std::abs(degrees), degrees % 180 == 0 ? "" : degrees < 0 ? below : above);
  };
  for (int longitude = -180; longitude <= 180; longitude += spacing) {
    const int x = left + (width - line) * (longitude + 180) / 360;
    const int latitude = longitude / 2, y = top + (height - line) * (90 - latitude) / 180;
    canvas.fill(x, top + height, line, ems(0.3), kFaintInk);
    canvas.write(x, top + height + ems(1.3), label(longitude, "W", "E"),
                 {.size = 0.8 * em_, .color = kFaintInk, .align = Pen::Align::Center});
    canvas.fill(left - ems(0.3), y, ems(0.3), line, kFaintInk);
    canvas.write(left - ems(0.55), y + ems(0.3), label(latitude, "S", "N"),
                 {.size = 0.8 * em_, .color = kFaintInk, .align = Pen::Align::Right});
  }
}

void Figure::label_panel(Canvas& canvas, int left, int top, int64_t run, const BlowUp* blow_up) const {
  const int width = projection_->width(), height = projection_->height();
  const double middle = left + width / 2.0, center = top + height / 2.0 + 0.35 * em_;
  if (experiment_.sweep.size() == 1 || run < columns_) {
    const Values point = experiment_.swept(run);
    write_within(canvas, middle, top - ems(0.6), width,
                 describe_values({*point.find(experiment_.sweep.back().name)}),
                 {.size = em_, .color = kInk, .align = Pen::Align::Center});
  }
  if (run % columns_ == 0) {
    const std::vector<std::string> labels = row_labels(static_cast<int>(run / columns_));
    for (int i = 0; i < std::ssize(labels); ++i)
      canvas.write(left - ems(0.8),
                   center + kLineEms * em_ * (i - static_cast<double>(labels.size() - 1) / 2), labels[i],
                   {.size = em_, .color = kInk, .align = Pen::Align::Right});
  }
  if (blow_up != nullptr) {
    canvas.fill(left, top, width, height, {255, 255, 255}, 0.85F);
    write_within(canvas, middle, center, 0.9 * width,
                 fmt::format("{} blew up at step {}", blow_up->field, blow_up->step),
                 {.size = 0.9 * em_, .color = kWarningInk, .bold = true, .align = Pen::Align::Center});
  }
}

void Figure::draw_field(Canvas& canvas, int left, const Snapshot& snapshot, const std::string& field) const {
  const Colormap& colormap = find_colormap(style_.colormap);
  const ColorRange range = range_of(snapshot, field);
  const auto panel_left = [&](int64_t run) {
    return left + static_cast<int>(run % columns_) * column_pitch_;
  };
  const auto panel_top = [&](int64_t run) { return top_ + static_cast<int>(run / columns_) * row_pitch_; };
  // Cells of two pixels or less, and no coarser than the grid.
  const int rows =
      static_cast<int>(std::max<int64_t>(projection_->width() * (globe_ ? 4 : 2) / 5, grid_.nlat()));
  parallel_for(experiment_.runs(), [&](int64_t run) {
    const Lattice lattice(
        grid_, std::span(snapshot.fields.at(field)).subspan(run * grid_.npts(), grid_.npts()), rows);
    projection_->paint(canvas, panel_left(run), panel_top(run), lattice, colormap, range.low, range.high);
  });
  if (!experiment_.sweep.empty()) {
    for (int64_t run = 0; run < experiment_.runs(); ++run)
      label_panel(canvas, panel_left(run), panel_top(run), run, find_blow_up(snapshot, run));
  } else if (style_.view == FigureStyle::View::Map) {
    draw_degrees(canvas, left, top_);
  }
  draw_color_bar(canvas, left + block_width_ / 2, bar_top_,
                 std::clamp(block_width_ * 2 / 3, ems(10), ems(30)), field, colormap, range,
                 {.size = em_, .color = kInk});
}

Canvas Figure::draw(const Snapshot& snapshot, double rotation) {
  if (rotation != rotation_) projection_ = project(projection_->width(), rotation);
  rotation_ = rotation;
  Canvas canvas(width_, height_);
  draw_heading(canvas, snapshot);
  for (int i = 0; i < std::ssize(style_.fields); ++i)
    draw_field(canvas, left_ + i * block_pitch_, snapshot, style_.fields[i]);
  return canvas;
}

}  // namespace rondo::sphere
