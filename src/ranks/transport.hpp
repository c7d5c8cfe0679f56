// All that Plait asks of MPI and METIS. A module implements it, so that nothing else links them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace plait {

enum class Combine : std::uint8_t { sum, max };

/// One communicator. Failures throw MachineError.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// How many ranks may run on this one's cores, itself included.
  virtual int tenants() const = 0;
  /// Throws InputError if MPI's thread level does not let this thread make the calls below.
  virtual void check_thread() const = 0;

  // These calls are collective.
  virtual void all_reduce(std::span<double> values, Combine combine) = 0;
  virtual void all_gather(std::span<const std::byte> own, std::byte* all) = 0;
  /// Sends one number from each rank to each rank.
  virtual void all_to_all(const std::int64_t* outgoing, std::int64_t* incoming) = 0;
  virtual void broadcast(std::span<std::byte> bytes, int from) = 0;

  // These two return at once, and their bytes are in use until `wait`.
  virtual void send(std::span<const std::byte> bytes, int to) = 0;
  virtual void receive(std::span<std::byte> bytes, int from) = 0;
  virtual void wait() = 0;

  /// Gives a rank to each vertex of an undirected graph in compressed rows, so that few edges are cut.
  virtual std::vector<std::int32_t> partition(std::span<const std::int32_t> starts,
                                              std::span<const std::int32_t> neighbours) const = 0;
};

/// The module's one export. It takes a Fortran handle, or null for the world; the caller owns the result.
using OpenTransport = Transport*(const int* handle);
/// Its number rises whenever Transport changes.
inline constexpr const char* kOpenTransport = "plait_open_transport_2";

}  // namespace plait
