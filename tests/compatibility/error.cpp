#include <plait/error.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

static_assert(std::is_base_of_v<std::runtime_error, plait::Error>);
static_assert(std::is_base_of_v<plait::Error, plait::InputError>);
static_assert(std::is_base_of_v<plait::Error, plait::MachineError>);

PROGRAM(error) {
  CHECK(throws<plait::InputError>([] { plait::Array::zeros(plait::DType::int8, {-1}); }));
  CHECK(throws<plait::MachineError>([] { plait::Engine({}, plait::Program(), {.device = "cuda:999"}); }));
  CHECK(std::string(plait::Error("why").what()) == "why");
}
