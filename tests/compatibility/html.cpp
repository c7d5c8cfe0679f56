#include <plait/html.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

PROGRAM(html) {
  const plait::Engine engine(plait::Graph(), plait::Program(), {.device = "model"});
  CHECK(plait::to_html(engine.tile_profile()).find("<html") != std::string::npos);
}
