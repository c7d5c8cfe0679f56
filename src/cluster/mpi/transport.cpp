#include "ranks/transport.hpp"

#include <metis.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "plait/error.hpp"

namespace plait {
namespace {

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw MachineError("MPI failed: " + std::string(text.data(), length));
}

bool holds(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

/// MPI counts in int, so a long list goes in pieces.
template <class T, class Visit>
void for_each_piece(std::span<T> list, const Visit& visit) {
  constexpr std::size_t kMost = std::size_t{1} << 30;
  for (std::size_t first = 0; first < list.size(); first += kMost)
    check(visit(list.data() + first, static_cast<int>(std::min(kMost, list.size() - first))));
}

/// Finalising waits for all ranks. One that has failed must leave without it, so that the launcher ends the
/// rest.
void finalize_after_success(int status, void* /*unused*/) {
  if (status == 0 && !holds(MPI_Finalized)) MPI_Finalize();
}

/// Below MPI_THREAD_SERIALIZED, only the thread that started MPI may call it.
bool may_call_from_here() {
  int level = 0;
  MPI_Query_thread(&level);
  return level >= MPI_THREAD_SERIALIZED || holds(MPI_Is_thread_main);
}

void check_thread_level() {
  if (may_call_from_here()) return;
  throw InputError(
      "MPI was started for one thread, and this is another; call Plait from the thread that started it, or ask "
      "MPI_Init_thread for MPI_THREAD_SERIALIZED");
}

MPI_Comm communicator_of(const int* handle) {
  if (holds(MPI_Finalized)) throw InputError("MPI has been finalised, and cannot be used again");
  if (!holds(MPI_Initialized)) {
    if (handle != nullptr)
      throw InputError("MPI has not been started, or the program uses another MPI than Plait was built with");
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    on_exit(finalize_after_success, nullptr);
  }
  check_thread_level();
  MPI_Comm communicator = handle != nullptr ? MPI_Comm_f2c(*handle) : MPI_COMM_WORLD;
  if (communicator == MPI_COMM_NULL || communicator == MPI_Comm{})
    throw InputError("the communicator is null, or has been freed");
  int is_inter = 0;
  check(MPI_Comm_test_inter(communicator, &is_inter));
  if (is_inter != 0) throw InputError("an intercommunicator cannot be used; merge its groups");
  return communicator;
}

int count_tenants(MPI_Comm communicator) {
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int size = 0;
  check(MPI_Comm_size(machine, &size));
  cpu_set_t own{};
  const bool is_known = sched_getaffinity(0, sizeof(own), &own) == 0;
  std::vector<cpu_set_t> masks(size);
  check(MPI_Allgather(&own, sizeof(own), MPI_BYTE, masks.data(), sizeof(own), MPI_BYTE, machine));
  check(MPI_Comm_free(&machine));
  return static_cast<int>(std::ranges::count_if(masks, [&](cpu_set_t mask) {
    CPU_AND(&mask, &mask, &own);
    return !is_known || CPU_COUNT(&mask) > 0;
  }));
}

class Mpi final : public Transport {
 public:
  explicit Mpi(MPI_Comm original) {
    check(MPI_Comm_dup(original, &communicator_));
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(communicator_, &rank_));
    check(MPI_Comm_size(communicator_, &size_));
    tenants_ = count_tenants(communicator_);
    requests_.reserve(2 * static_cast<std::size_t>(size_));
  }
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;
  ~Mpi() override {
    if (!holds(MPI_Finalized) && may_call_from_here()) MPI_Comm_free(&communicator_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int tenants() const override { return tenants_; }
  void check_thread() const override { check_thread_level(); }

  void all_reduce(std::span<double> values, Combine combine) override {
    for_each_piece(values, [&](double* data, int count) {
      return MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_DOUBLE, combine == Combine::sum ? MPI_SUM : MPI_MAX,
                           communicator_);
    });
  }

  void all_gather(std::span<const std::byte> own, std::byte* all) override {
    const auto count = static_cast<int>(own.size());
    check(MPI_Allgather(own.data(), count, MPI_BYTE, all, count, MPI_BYTE, communicator_));
  }

  void all_to_all(const std::int64_t* outgoing, std::int64_t* incoming) override {
    check(MPI_Alltoall(outgoing, 1, MPI_INT64_T, incoming, 1, MPI_INT64_T, communicator_));
  }

  void broadcast(std::span<std::byte> bytes, int from) override {
    for_each_piece(bytes, [&](std::byte* data, int count) {
      return MPI_Bcast(data, count, MPI_BYTE, from, communicator_);
    });
  }

  void send(std::span<const std::byte> bytes, int to) override {
    for_each_piece(bytes, [&](const std::byte* data, int count) {
      return MPI_Isend(data, count, MPI_BYTE, to, 0, communicator_, &requests_.emplace_back());
    });
  }

  void receive(std::span<std::byte> bytes, int from) override {
    for_each_piece(bytes, [&](std::byte* data, int count) {
      return MPI_Irecv(data, count, MPI_BYTE, from, 0, communicator_, &requests_.emplace_back());
    });
  }

  void wait() override {
    const int code = MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
    check(code);
  }

  std::vector<std::int32_t> partition(std::span<const std::int32_t> starts,
                                      std::span<const std::int32_t> neighbours) const override {
    // METIS may have been built with indices of either width.
    std::vector<idx_t> own_starts(starts.begin(), starts.end());
    std::vector<idx_t> own_neighbours(neighbours.begin(), neighbours.end());
    std::vector<idx_t> owners(starts.size() - 1);
    auto vertices = static_cast<idx_t>(owners.size());
    idx_t constraints = 1;
    idx_t parts = size_;
    idx_t cut = 0;
    const int code =
        METIS_PartGraphKway(&vertices, &constraints, own_starts.data(), own_neighbours.data(), nullptr,
                            nullptr, nullptr, &parts, nullptr, nullptr, nullptr, &cut, owners.data());
    if (code != METIS_OK) throw MachineError("METIS failed, or ran out of memory; use the partition blocks");
    return {owners.begin(), owners.end()};
  }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  int tenants_ = 1;
  std::vector<MPI_Request> requests_;
};

}  // namespace
}  // namespace plait

extern "C" PLAIT_API plait::Transport* plait_open_transport_2(const int* handle) {
  return new plait::Mpi(
      plait::communicator_of(handle));  // NOLINT(cppcoreguidelines-owning-memory): a C interface
}
