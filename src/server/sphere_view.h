#pragma once

#include <functional>
#include <string>

#include "rondo/sphere_simulation.h"
#include "sphere/output/colormap.h"

namespace rondo::server {

struct SphereViewOptions {
  int port = 0;  // Any that is free.
  std::string colormap = sphere::colormaps().front().name;
  // Gets the page's address, once it can be opened.
  std::function<void(const std::string&)> announce;
};

// Serves the page that shows and steers a simulation (docs/sphere-view.md), until SIGINT or SIGTERM.
void view_sphere(sphere::Simulation simulation, const SphereViewOptions& options);

}  // namespace rondo::server
