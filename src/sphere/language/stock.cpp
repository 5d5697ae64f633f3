#include <algorithm>
#include <span>

#include "sphere/language/declarations.h"

namespace rondo::sphere::language {
namespace {

struct Stock {
  std::vector<Parameter> parameters;
  std::vector<Preset> presets;
};

const Stock* apply_stock(const std::vector<Stock>& stocks, std::span<Parameter> parameters) {
  const auto find = [&](const Parameter& known) {
    return std::ranges::find(parameters, known.name, &Parameter::name);
  };
  for (const Stock& stock : stocks) {
    if (std::ranges::any_of(stock.parameters,
                            [&](const Parameter& known) { return find(known) == parameters.end(); }))
      continue;
    for (const Parameter& known : stock.parameters) *find(known) = known;
    return &stock;
  }
  return nullptr;
}

}  // namespace

void add_stock_model(std::vector<Parameter>& parameters, size_t first, std::vector<Preset>& presets) {
  static const std::vector<Stock> models = {
      // Schnakenberg.
      {{{"a", 0.1, 0.01, 0.5},
        {"b", 0.9, 0.1, 2},
        {"D1", 4e-4, 1e-5, 5e-3},
        {"D2", 8e-3, 1e-4, 5e-2},
        {"dt", 0.05, 0.005, 0.5}},
       {{"coarse", {{"D1", 1e-3}, {"D2", 2e-2}}}, {"fine", {{"D1", 1.6e-4}, {"D2", 3.2e-3}}}}},
      // Brusselator.
      {{{"A", 3, 0.5, 6},
        {"B", 9, 1, 15},
        {"D1", 3.33e-3, 1e-4, 2e-2},
        {"D2", 1.67e-2, 1e-3, 0.1},
        {"dt", 0.02, 0.002, 0.1}}},
      // Allen-Cahn.
      {{{"eps2", 1e-3, 1e-4, 1e-2}, {"dt", 0.02, 0.002, 0.2}}},
  };
  const Stock* stock = apply_stock(models, std::span(parameters).subspan(first));
  if (stock != nullptr && presets.empty()) presets = stock->presets;
}

void add_stock_shape(std::vector<Parameter>& parameters, size_t first) {
  // Ellipsoid, peanut, bumpy and blob.
  static const std::vector<Stock> shapes = {
      {{{"ax", 1.5, 0.2, 3}, {"ay", 1, 0.2, 3}, {"az", 0.6, 0.2, 3}}},
      {{{"waist", 0.6, 0, 0.9}, {"stretch", 0.6, 0, 2}}},
      {{{"amp", 0.3, 0, 0.6}, {"nlobe", 5, 1, 12}, {"pear", 0.15, -0.4, 0.4}}},
      {{{"amp", 0.5, 0, 0.8}, {"scale", 1, 0.5, 3}, {"seed", 1, 0, 9999}}},
  };
  apply_stock(shapes, std::span(parameters).subspan(first));
}

}  // namespace rondo::sphere::language
