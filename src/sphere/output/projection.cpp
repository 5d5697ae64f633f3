#include "sphere/output/projection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/parallel.h"

namespace rondo::sphere {
namespace {

using Fragment = Projection::Fragment;
using Direction = std::array<float, 3>;

constexpr int kSubsamples = 3;  // Along each side of a pixel.
constexpr int kBandRows = 32;   // Of pixels, which one thread draws.
constexpr float kNoDepth = -std::numeric_limits<float>::infinity();

float dot3(const Direction& a, const Direction& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Direction difference3(const Direction& a, const Direction& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}

Direction unit3(const Direction& a) {
  const float length = std::max(std::sqrt(dot3(a, a)), 1e-30F);
  return {a[0] / length, a[1] / length, a[2] / length};
}

// A point of the surface, as a subsample or a vertex sees it.
struct SurfaceSample {
  float depth = kNoDepth;  // Towards the camera.
  float south = 0;
  float east = 0;
};

// Adds the fragments of a row of pixels, from its kSubsamples rows of samples. One is enough where the
// surface covers a pixel with a small part of the shortest wave.
void resolve_pixels(const SurfaceSample* samples, int width, int64_t lmax, std::vector<Fragment>& fragments) {
  const float near = 0.15F / static_cast<float>(lmax + 1);
  for (int column = 0; column < width; ++column) {
    const auto sample = [&](int i) -> const SurfaceSample& {
      return samples[(i / kSubsamples * width + column) * kSubsamples + i % kSubsamples];
    };
    constexpr int kCount = kSubsamples * kSubsamples;
    const SurfaceSample& middle = sample(kCount / 2);
    bool smooth = true;
    for (int i = 0; i < kCount && smooth; ++i)
      smooth = sample(i).depth != kNoDepth && std::abs(sample(i).south - middle.south) < near &&
               2 * std::abs(sample(i).east - middle.east) < near;
    if (smooth) fragments.push_back({column, middle.south, middle.east});
    for (int i = 0; i < kCount && !smooth; ++i)
      if (sample(i).depth != kNoDepth)
        fragments.push_back({column, sample(i).south, sample(i).east, 1.0F / kCount});
  }
}

struct ScreenVertex {
  float x, y;  // In subsamples, whose centres are at whole numbers.
  SurfaceSample sample;
};

// The rows of subsamples from `top` up to `bottom`, with the nearest surface at each.
struct DepthBand {
  void draw(const ScreenVertex& a, const ScreenVertex& b, const ScreenVertex& c) {
    const int first_row = std::max(top, static_cast<int>(std::ceil(std::min({a.y, b.y, c.y}))));
    const int last_row = std::min(bottom - 1, static_cast<int>(std::max({a.y, b.y, c.y})));
    const int first = std::max(0, static_cast<int>(std::ceil(std::min({a.x, b.x, c.x}))));
    const int last = std::min(width - 1, static_cast<int>(std::max({a.x, b.x, c.x})));
    // Exact in f64, so two triangles leave no gap along their common edge.
    const auto edge = [](const ScreenVertex& p, const ScreenVertex& q, double x, double y) {
      return (p.x - x) * (q.y - y) - (p.y - y) * (q.x - x);
    };
    const double area = edge(a, b, c.x, c.y);
    if (area == 0) return;
    for (int y = first_row; y <= last_row; ++y) {
      for (int x = first; x <= last; ++x) {
        const double u = edge(b, c, x, y) / area, v = edge(c, a, x, y) / area, w = edge(a, b, x, y) / area;
        if (u < 0 || v < 0 || w < 0) continue;
        const auto mix = [&](float SurfaceSample::*part) {
          return static_cast<float>(u * (a.sample.*part) + v * (b.sample.*part) + w * (c.sample.*part));
        };
        SurfaceSample& seen = samples[static_cast<size_t>(y - top) * width + x];
        if (const float depth = mix(&SurfaceSample::depth); depth > seen.depth)
          seen = {depth, std::min(mix(&SurfaceSample::south), 1.0F),
                  std::min(mix(&SurfaceSample::east), 1.0F)};
      }
    }
  }

  int top, bottom, width;
  std::vector<SurfaceSample> samples = std::vector<SurfaceSample>(static_cast<size_t>(bottom - top) * width);
};

// `normal` is in the camera's axes: right, up, and towards it. The lamp is above the left shoulder.
void illuminate(Direction normal, Fragment& fragment) {
  if (normal[2] < 0) normal = difference3({}, normal);
  constexpr Direction kLamp = {-0.36F, 0.48F, 0.8F};
  constexpr Direction kHalfway = {-0.1897F, 0.253F, 0.9487F};
  fragment.gloss = 0.1F * std::pow(std::max(dot3(normal, kHalfway), 0.0F), 32.0F);
  fragment.light = (1 - fragment.gloss) * (0.55F + 0.45F * std::max(dot3(normal, kLamp), 0.0F));
}

float east_of(double longitude_in_half_turns) {
  return static_cast<float>(longitude_in_half_turns / 2 + (longitude_in_half_turns < 0 ? 1 : 0));
}

}  // namespace

Projection Projection::map(int width, int64_t lmax, bool (*look)(double x, double y, Fragment& fragment)) {
  Projection projection(width, width / 2);
  const int across = kSubsamples * width, down = kSubsamples * projection.height();
  parallel_for(projection.height(), [&](int64_t row) {
    std::vector<SurfaceSample> samples(static_cast<size_t>(kSubsamples) * across);
    for (int i = 0; i < std::ssize(samples); ++i) {
      const int64_t x = i % across, y = kSubsamples * row + i / across;
      Fragment seen;
      if (look(static_cast<double>(2 * x + 1) / across - 1, 1 - static_cast<double>(2 * y + 1) / down, seen))
        samples[i] = {0, seen.south, seen.east};
    }
    resolve_pixels(samples.data(), width, lmax, projection.rows_[row]);
  });
  return projection;
}

Projection Projection::equirectangular(int width, int64_t lmax) {
  return map(width, lmax, [](double x, double y, Fragment& fragment) {
    fragment = {.south = static_cast<float>((1 - y) / 2), .east = east_of(x)};
    return true;
  });
}

Projection Projection::mollweide(int width, int64_t lmax) {
  return map(width, lmax, [](double x, double y, Fragment& fragment) {
    const double half_width = std::sqrt(1 - y * y);
    if (std::abs(x) > half_width) return false;
    const double sine_of_latitude = 2 * (std::asin(y) + y * half_width) / std::numbers::pi;
    fragment = {.south = static_cast<float>(std::acos(sine_of_latitude) / std::numbers::pi),
                .east = east_of(x / half_width)};
    return true;
  });
}

void Projection::paint(Canvas& canvas, int left, int top, const Lattice& field, const Colormap& colormap,
                       double low, double high) const {
  const double scale = 255 / (high - low);
  for (int row = 0; row < height(); ++row) {
    const std::vector<Fragment>& fragments = rows_[row];
    for (size_t i = 0; i < fragments.size();) {
      const int column = fragments[i].column;
      Rgb& pixel = canvas.at(left + column, top + row);
      std::array<float, 3> change = {};
      for (; i < fragments.size() && fragments[i].column == column; ++i) {
        const Fragment& part = fragments[i];
        const double level = (field.at(part.south, part.east) - low) * scale;
        const Rgb& color = colormap.colors[level > 0 ? std::lrint(std::min(level, 255.0)) : 0];
        for (int c = 0; c < 3; ++c)
          change[c] += part.share * (color[c] * part.light + 255 * part.gloss - pixel[c]);
      }
      for (int c = 0; c < 3; ++c) pixel[c] += std::lrint(change[c]);
    }
  }
}

Globe::Globe(const Grid& grid, std::span<const float> points)
    : lmax_(grid.lmax()), rows_(static_cast<int>(std::clamp<int64_t>(grid.nlat(), 160, 512))) {
  const int columns = 2 * rows_, stride = columns + 1;
  points_.resize(static_cast<size_t>(rows_ + 1) * stride);
  for (int axis = 0; axis < 3; ++axis) {
    const std::span<const float> coordinate = points.subspan(axis * grid.npts(), grid.npts());
    const auto [lowest, highest] = std::ranges::minmax(coordinate);
    const Lattice lattice(grid, coordinate, rows_);
    for (int i = 0; i < std::ssize(points_); ++i)
      points_[i][axis] = lattice.node(i / stride, i % stride) - (lowest + highest) / 2;
  }
  float radius = 1e-30F;
  for (const Vector& point : points_) radius = std::max(radius, std::hypot(point[0], point[1], point[2]));
  for (Vector& point : points_) point = {point[0] / radius, point[1] / radius, point[2] / radius};

  // A pole takes the normals of the ring beside it.
  for (int i = 0; i < std::ssize(points_); ++i) {
    const int row = std::clamp(i / stride, 1, rows_ - 1), column = i % stride;
    const auto at = [&](int down, int right) {
      return points_[(row + down) * stride + (column + right + columns) % columns];
    };
    const Vector a = difference3(at(1, 0), at(-1, 0)), b = difference3(at(0, 1), at(0, -1));
    normals_.push_back(
        unit3({a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]}));
  }
}

Projection Globe::project(int width, double latitude, double longitude) const {
  const auto tilt = static_cast<float>(latitude * std::numbers::pi / 180);
  const auto turn = static_cast<float>(std::fmod(longitude, 360) * std::numbers::pi / 180);
  const float sin_tilt = std::sin(tilt), cos_tilt = std::cos(tilt), sin_turn = std::sin(turn),
              cos_turn = std::cos(turn);
  const auto to_camera = [&](const Vector& v) -> Vector {
    const float out = v[0] * cos_turn + v[1] * sin_turn;
    return {v[1] * cos_turn - v[0] * sin_turn, v[2] * cos_tilt - out * sin_tilt,
            out * cos_tilt + v[2] * sin_tilt};
  };

  float reach = 0;
  for (const Vector& point : points_)
    reach =
        std::max(reach, std::abs(point[2] * cos_tilt) + std::hypot(point[0], point[1]) * std::abs(sin_tilt));
  const float radius = static_cast<float>(width) / 2 - 1;
  Projection projection(width, std::min(width, static_cast<int>(std::ceil(2 * reach * radius)) + 2));

  const int columns = 2 * rows_, stride = columns + 1;
  const int across = kSubsamples * width, down = kSubsamples * projection.height();
  std::vector<ScreenVertex> vertices;
  for (int i = 0; i < std::ssize(points_); ++i) {
    const int row = i / stride, column = i % stride;
    const Vector seen = to_camera(points_[i]);
    vertices.push_back({static_cast<float>(across - 1) / 2 + kSubsamples * radius * seen[0],
                        static_cast<float>(down - 1) / 2 - kSubsamples * radius * seen[1],
                        {seen[2], static_cast<float>(row) / rows_, static_cast<float>(column) / columns}});
  }

  const auto normal_at = [&](const Fragment& fragment) {
    const float y = fragment.south * rows_, x = fragment.east * columns;
    const int row = std::min(static_cast<int>(y), rows_ - 1),
              column = std::min(static_cast<int>(x), columns - 1);
    const Vector* corner = &normals_[row * stride + column];
    const float below = y - row, right = x - column;
    Vector sum;
    for (int c = 0; c < 3; ++c)
      sum[c] = (1 - below) * ((1 - right) * corner[0][c] + right * corner[1][c]) +
               below * ((1 - right) * corner[stride][c] + right * corner[stride + 1][c]);
    return unit3(to_camera(sum));
  };

  parallel_for((projection.height() + kBandRows - 1) / kBandRows, [&](int64_t index) {
    const int first = static_cast<int>(index) * kBandRows,
              end = std::min(first + kBandRows, projection.height());
    DepthBand band = {kSubsamples * first, kSubsamples * end, across};
    const auto above = static_cast<float>(band.top), below = static_cast<float>(band.bottom);
    for (int row = 0; row < rows_; ++row) {
      for (int column = 0; column < columns; ++column) {
        const ScreenVertex* corner = &vertices[row * stride + column];
        const ScreenVertex &a = corner[0], &b = corner[1], &c = corner[stride], &d = corner[stride + 1];
        if (a.y < above && b.y < above && c.y < above && d.y < above) continue;
        if (a.y > below && b.y > below && c.y > below && d.y > below) continue;
        band.draw(a, b, c);
        band.draw(b, d, c);
      }
    }
    for (int row = first; row < end; ++row) {
      std::vector<Fragment>& fragments = projection.rows_[row];
      resolve_pixels(&band.samples[static_cast<size_t>(row - first) * kSubsamples * across], width, lmax_,
                     fragments);
      for (Fragment& fragment : fragments) illuminate(normal_at(fragment), fragment);
    }
  });
  return projection;
}

}  // namespace rondo::sphere
