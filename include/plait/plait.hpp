// Graph programs: build a Graph and a Program, compile them into an Engine, and run it many times.
#pragma once

#include "plait/array.hpp"
#include "plait/codelets.hpp"
#include "plait/devices.hpp"
#include "plait/engine.hpp"
#include "plait/error.hpp"
#include "plait/graph.hpp"
#include "plait/ops.hpp"
#include "plait/options.hpp"
#include "plait/program.hpp"
#include "plait/tiles.hpp"
