#include "cli/common/job.hpp"

#include <array>
#include <cstdlib>
#include <set>

#include "base/digest.hpp"
#include "base/engine_options.hpp"
#include "base/fail.hpp"
#include "formats/text.hpp"

namespace plait::cli {
namespace {

std::optional<cluster::Communicator> joined_world;

std::optional<std::int64_t> number_in(const char* variable) {
  const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing changes the environment
  return text != nullptr ? formats::parse_integer(text) : std::nullopt;
}

/// The launchers of Open MPI, MPICH and Slurm leave the count in the environment.
std::optional<std::int64_t> launched_ranks() {
  if (number_in("PLAIT_MPI") == 0) return std::nullopt;
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const auto count = number_in(variable)) return count;
  }
  return number_in("PMIX_RANK") ? number_in("SLURM_STEP_NUM_TASKS") : std::nullopt;
}

void check_same_file(const cluster::Communicator& ranks, const std::filesystem::path& path) {
  if (std::error_code missing; is_other(status(path, missing))) {
    fail("{}: each rank must read the same file, so a pipe or standard input will not do", path.string());
  }
  ranks.expect_same(fmt::format("contents of {}", path.string()), fingerprint(MappedFile(path)));
}

}  // namespace

bool is_launched() { return launched_ranks().has_value(); }

void run_as_job(const std::function<void()>& command) {
  const std::int64_t launched = launched_ranks().value_or(1);
  if (launched <= 1) return command();
  const cluster::Communicator& ranks = joined_world.emplace(cluster::Communicator::world());
  if (ranks.size() != launched) {
    throw MachineError(fmt::format(
        "{} ranks were started, but MPI sees {}; use the launcher of the MPI that Plait was built with",
        launched, ranks.size()));
  }
  silence(ranks.rank() != 0);
  try {
    ranks.together(command);
  } catch (...) {
    if (!ranks.is_in_step()) silence(false);  // since no other rank knows why
    throw;
  }
}

void check_same_on_all_ranks(const Invocation& invocation) {
  if (!joined_world) return;
  std::string line = invocation.name;
  std::vector<std::string> files;
  std::set<std::string> per_machine;
  for_each_option<Options>([&](const OptionInfo& row) {
    if (row.is_per_machine) per_machine.insert(row.flag());
  });
  for (const Argument& argument : invocation.arguments) {
    const auto& [name, value] = argument;
    if (per_machine.contains(name)) continue;
    const bool is_file = argument.is_input();  // compared by its bytes, since its path may differ
    line += is_file ? fmt::format(" {}", name) : fmt::format(" {}={}", name, value);
    if (is_file && name != "MATRIX") files.push_back(value);  // cluster::Matrix compares its own file
  }
  joined_world->expect_same("options", fmt::format("`{}`", line));
  for (const std::string& file : files) check_same_file(*joined_world, file);
}

const cluster::Communicator* world() { return joined_world ? &*joined_world : nullptr; }

bool is_first_rank() { return !joined_world || joined_world->rank() == 0; }

void meet_ranks() {
  if (joined_world && joined_world->is_in_step()) joined_world->together([] {});
}

void check_alone(std::initializer_list<std::pair<std::string_view, bool>> options) {
  for (const auto& [name, is_given] : options) {
    if (joined_world && is_given)
      fail("{} does not work across ranks; leave it out, or use one process", name);
  }
}

void report_job(Result& result) {
  if (is_launched()) result.json.set("ranks", joined_world ? joined_world->size() : 1);
  if (!joined_world) return;
  const cluster::Traffic own = joined_world->traffic();
  const Array all = joined_world->gather(Array::from<std::int64_t>({2}, {own.messages, own.bytes}));
  std::array<std::int64_t, 2> sums{};
  for (std::size_t i = 0; const std::int64_t each : all.values<std::int64_t>()) sums.at(i++ % 2) += each;
  result.json.set("traffic",
                  Json::object({{"reductions", own.reductions}, {"messages", sums[0]}, {"bytes", sums[1]}}));
}

}  // namespace plait::cli
