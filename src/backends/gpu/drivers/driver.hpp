// What the GPU runtime asks of CUDA or OpenCL. Every failure is a MachineError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/memory.hpp"
#include "runtime/mirror.hpp"
#include "runtime/resident.hpp"

namespace plait::gpu {

using Memory = runtime::DeviceMemory;

/// Work-items in a group, unless a kernel says otherwise. A device that cannot run so many is refused.
inline constexpr int kGroupSize = 256;

struct Properties {
  std::string name;
  /// This differs between any two devices or drivers that could not share a compiled kernel. It is complete
  /// once the device is open.
  std::string identity;
  std::size_t memory = 0;
  int compute_units = 1;
  int architecture = 0;  ///< CUDA's compute capability, such as 80 for sm_80.
  bool is_cuda = false;
  bool is_cpu = false;
  bool has_float64 = true;
};

/// A kernel that is ready to launch. Any number of threads may use it.
class Function {
 public:
  virtual ~Function() = default;

  /// A kernel that takes many registers may have smaller groups than the device's largest.
  int largest_group = 0;
  /// The device memory that a launch sets aside for the arrays and spills of all work-items.
  std::size_t private_bytes = 0;
};

/// An address in device memory.
struct Location {
  const Memory* memory = nullptr;
  std::int64_t offset = 0;
};

/// A kernel's parameters are pointers to the starts of allocations, which may be null, and then 64-bit words.
struct KernelCall {
  const Function* function = nullptr;
  std::int64_t groups = 1;
  int group_size = 1;
  std::vector<const Memory*> pointers{};
  std::vector<std::int64_t> words{};
};

/// A batch of products in the terms of BLAS: column-major, c = op(a) op(b). Only CUDA has such a library.
struct GemmShape {
  struct Matrix {
    bool is_transposed;
    std::int64_t leading;
    std::int64_t batch_stride;
  };
  DType dtype;  ///< Of the factors. With float16, the sums and the result are float32.
  std::int64_t m, n, k, batches;
  Matrix a, b, c;
};

struct GemmCall {
  GemmShape shape;
  Location a, b, c;
};

using Call = std::variant<KernelCall, GemmCall>;

class Queue;

/// What a Queue knows of a Batch, which it may record as a CUDA graph once that is repeated.
struct Recording {
  bool has_run = false;
  int failures = 0;
  std::shared_ptr<void> graph{};
};

/// A fixed sequence of calls.
struct Batch {
  std::vector<Call> calls;
  /// One for each Queue, since a graph holds the address of the Queue's workspace. Whoever changes `calls`
  /// clears this.
  std::map<const Queue*, Recording> recordings{};
};

/// Work that a device does in order, while the host goes on. One thread at a time may use it.
class Queue {
 public:
  virtual ~Queue() = default;

  struct Submission {
    bool is_replay = false;
    std::string failure{};  ///< Why the Batch will never be recorded. It is given once.
  };

  // `pinned` comes from Driver::allocate_pinned or lies in the AddressSpace, and is in use until `finish`.
  virtual void upload(const std::byte* pinned, Location into, std::size_t bytes) = 0;
  virtual void download(Location from, std::byte* pinned, std::size_t bytes) = 0;
  virtual void zero(Location where, std::size_t bytes) = 0;
  /// Makes what follows wait for the work that other libraries have put before the import stream.
  virtual void await_imports() {}
  virtual Submission run(Batch& batch) = 0;
  /// Runs `batch` and waits for it. Returns the seconds that it took on the device.
  virtual double time(Batch& batch) = 0;
  virtual void finish() = 0;
};

/// One device. Any number of threads may use it.
class Driver : public runtime::DeviceHeap {
 public:
  virtual const Properties& properties() const = 0;
  virtual bool has_gemm() { return false; }

  /// Null unless other libraries can share the device's arrays, as only on CUDA.
  virtual runtime::AddressSpace* address_space() { return nullptr; }
  /// A view of some bytes of that space.
  virtual std::shared_ptr<Memory> view(std::byte* /*address*/, std::size_t /*bytes*/) { return nullptr; }

  /// Host memory that the device reaches without a further copy.
  virtual Buffer allocate_pinned(std::size_t bytes) = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;

  struct Compiled {
    std::shared_ptr<const Function> function;
    std::string binary;  ///< What `load` takes. It is empty if it is not worth caching.
  };
  /// Compiles a source that has one kernel. Only CUDA takes `options`, which replace its default options for
  /// floating-point arithmetic.
  virtual Compiled compile(const std::string& source, const std::string& kernel,
                           const std::vector<std::string>& options) = 0;
  /// Returns null if the driver no longer takes `binary`.
  virtual std::shared_ptr<const Function> load(const std::string& binary, const std::string& kernel) = 0;
};

/// A device that has been found, and can be opened.
struct AvailableDevice {
  Properties properties;
  std::function<std::unique_ptr<Driver>()> open;
  /// If set, it says which other libraries the device would use now, and which are missing.
  std::string (*describe_libraries)() = nullptr;
};

// GPUs come first. Where there is no device, these throw a MachineError that says what is missing.
std::vector<AvailableDevice> find_cuda_devices();
std::vector<AvailableDevice> find_opencl_devices();

}  // namespace plait::gpu
