// What the GPU runtime asks of CUDA or OpenCL. Every failure is a MachineError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/memory.hpp"
#include "runtime/mirror.hpp"

namespace plait::gpu {

using Memory = runtime::DeviceMemory;

/// Work-items in a group, unless a kernel says otherwise. A device that cannot run so many is refused.
inline constexpr int kGroupSize = 256;

struct Properties {
  std::string name;
  /// This differs between any two devices or drivers that could not share a compiled kernel.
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

/// A fixed sequence of calls.
struct Batch {
  std::vector<Call> calls;
  /// These are for the Queue, which may capture a repeated Batch as a CUDA graph. Whoever changes `calls`
  /// resets both.
  std::int64_t runs = 0;
  std::shared_ptr<void> recording{};
};

/// Work that a device does in order, while the host goes on. One thread at a time may use it.
class Queue {
 public:
  virtual ~Queue() = default;

  // `pinned` comes from Driver::allocate_pinned, and is in use until `finish`.
  virtual void upload(const std::byte* pinned, Location into, std::size_t bytes) = 0;
  virtual void download(Location from, std::byte* pinned, std::size_t bytes) = 0;
  virtual void zero(Location where, std::size_t bytes) = 0;
  virtual void run(Batch& batch) = 0;
  /// Runs `batch` and waits for it. Returns the seconds that it took on the device.
  virtual double time(Batch& batch) = 0;
  virtual void finish() = 0;
};

/// One device. Any number of threads may use it.
class Driver : public runtime::DeviceHeap {
 public:
  virtual const Properties& properties() const = 0;
  virtual bool has_gemm() { return false; }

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
};

// GPUs come first. Where there is no device, these throw a MachineError that says what is missing.
std::vector<AvailableDevice> find_cuda_devices();
std::vector<AvailableDevice> find_opencl_devices();

}  // namespace plait::gpu
