// `solve` and `infer` under mpirun. All ranks run the command, and rank 0 alone prints and writes.
#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "cli/commands.hpp"
#include "cli/common/console.hpp"
#include "plait/cluster.hpp"

namespace plait::cli {

/// Whether a launcher has started this process, perhaps as its only rank.
bool is_launched();

/// Calls `command` on all of a launcher's ranks. If it fails on any, it throws on all.
void run_as_job(const std::function<void()>& command);

/// Refuses ranks whose options differ, or whose input files differ in their bytes. Collective.
void check_same_on_all_ranks(const Invocation& invocation);

/// The communicator, or null unless the command runs on several ranks.
const cluster::Communicator* world();
bool is_first_rank();

/// Waits for the other ranks, if there are any that can come.
void meet_ranks();

/// On several ranks, refuses each of these options that is given.
void check_alone(std::initializer_list<std::pair<std::string_view, bool>> options);

/// Adds the number of ranks and their traffic. Collective.
void report_job(Result& result);

}  // namespace plait::cli
