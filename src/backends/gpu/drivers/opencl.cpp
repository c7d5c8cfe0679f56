#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>

#include "backends/gpu/drivers/driver.hpp"
#include "backends/gpu/drivers/opencl_api.hpp"
#include "base/fail.hpp"
#include "base/shared_library.hpp"

namespace plait::gpu::cl {

struct Api {
  explicit Api(const SharedLibrary& library){
      PLAIT_OPENCL_FUNCTIONS(PLAIT_FIND_FUNCTION)} PLAIT_OPENCL_FUNCTIONS(PLAIT_DECLARE_FUNCTION)
};

namespace {

const Api& api() {
  // Debuggers and profilers, such as Oclgrind, put their own OpenCL in front of the loader's.
  static const Api functions(SharedLibrary::process_has("clEnqueueNDRangeKernel")
                                 ? SharedLibrary()
                                 : SharedLibrary(std::array<std::string, 2>{"libOpenCL.so.1", "libOpenCL.so"},
                                                 "the OpenCL loader is not installed"));
  return functions;
}

void check(Status status, std::string_view action) {
  if (status == kSuccess) return;
  const bool is_full =
      status == kAllocationFailure || status == kOutOfResources || status == kOutOfHostMemory;
  throw MachineError(fmt::format("OpenCL could not {}: {}error {}", action,
                                 is_full ? "the device is out of memory or other resources; " : "", status));
}

/// Owns a handle. A failure to release it can only be ignored.
using Owned = std::unique_ptr<void, Status (*)(Handle)>;

/// Calls a function whose last parameter is for its status.
template <class Create, class... Arguments>
Handle create(std::string_view action, Create function, Arguments... arguments) {
  Status status = kSuccess;
  Handle handle = function(arguments..., &status);
  check(status, action);
  return handle;
}

template <class Get, class... Arguments>
std::string text_of(Get get, Arguments... arguments) {
  size_t size = 0;
  check(get(arguments..., 0, nullptr, &size), "describe a device");
  std::string text(size, '\0');
  check(get(arguments..., size, text.data(), nullptr), "describe a device");
  return text.substr(0, text.find('\0'));
}

template <class T>
T property(Handle device, Name name) {
  T value{};
  check(api().clGetDeviceInfo(device, name, sizeof value, &value, nullptr), "describe a device");
  return value;
}

class ClMemory final : public Memory {
 public:
  ClMemory(Handle buffer, size_t bytes, Handle queue)
      : buffer_(buffer, api().clReleaseMemObject), bytes_(bytes), queue_(queue) {}

  static Handle of(const Memory* memory) {
    return memory != nullptr ? static_cast<const ClMemory*>(memory)->buffer_.get() : nullptr;
  }

  size_t size_bytes() const override { return bytes_; }

  void read(void* host) const override {
    if (bytes_ == 0) return;
    check(api().clEnqueueReadBuffer(queue_, of(this), 1, 0, bytes_, host, 0, nullptr, nullptr), "download");
  }

  void write(const void* host) override {
    if (bytes_ == 0) return;
    check(api().clEnqueueWriteBuffer(queue_, of(this), 1, 0, bytes_, host, 0, nullptr, nullptr), "upload");
    check(api().clFinish(queue_), "upload");  // a blocking write need only have left the host
  }

 private:
  Owned buffer_;
  size_t bytes_;
  Handle queue_;
};

/// Whatever makes, reads or releases a program holds this. A driver may keep all its programs in one LLVM
/// context, which is not thread-safe: Oclgrind crashes if it loads two binaries at once.
std::unique_lock<std::recursive_mutex> lock_programs() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

/// A program ends with its last kernel.
Status release_kernel(Handle kernel) {
  const auto lock = lock_programs();
  return api().clReleaseKernel(kernel);
}

class ClFunction final : public Function {
 public:
  ClFunction(Handle kernel, Handle device) : kernel_(kernel, release_kernel) {
    size_t most = 0;
    check(api().clGetKernelWorkGroupInfo(kernel, device, kLargestGroupOfKernel, sizeof most, &most, nullptr),
          "describe a kernel");
    largest_group = static_cast<int>(most);
  }

  void launch(Handle queue, const KernelCall& call) const {
    const std::scoped_lock lock(mutex_);  // the arguments belong to the kernel until it is enqueued
    Count slot = 0;
    const auto set = [&](const auto& value) {
      check(api().clSetKernelArg(kernel_.get(), slot++, sizeof value, static_cast<const void*>(&value)),
            "pass an argument");
    };
    for (const Memory* memory : call.pointers) set(ClMemory::of(memory));
    for (const std::int64_t word : call.words) set(word);
    const size_t group = call.group_size;
    const size_t items = call.groups * group;
    check(api().clEnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &items, &group, 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  Owned kernel_;
  mutable std::mutex mutex_;
};

class ClQueue final : public Queue {
 public:
  explicit ClQueue(Handle queue) : queue_(queue, api().clReleaseCommandQueue) {}

  void upload(const std::byte* pinned, Location into, size_t bytes) override {
    check(api().clEnqueueWriteBuffer(queue_.get(), ClMemory::of(into.memory), 0, into.offset, bytes, pinned,
                                     0, nullptr, nullptr),
          "upload");
  }

  void download(Location from, std::byte* pinned, size_t bytes) override {
    check(api().clEnqueueReadBuffer(queue_.get(), ClMemory::of(from.memory), 0, from.offset, bytes, pinned, 0,
                                    nullptr, nullptr),
          "download");
  }

  void zero(Location where, size_t bytes) override {
    const std::byte pattern{0};
    check(api().clEnqueueFillBuffer(queue_.get(), ClMemory::of(where.memory), &pattern, 1, where.offset,
                                    bytes, 0, nullptr, nullptr),
          "clear memory");
  }

  Submission run(Batch& batch) override {
    for (const Call& call : batch.calls) {
      const auto& kernel = std::get<KernelCall>(call);
      static_cast<const ClFunction*>(kernel.function)->launch(queue_.get(), kernel);
    }
    return {};
  }

  double time(Batch& batch) override {
    finish();
    const auto start = std::chrono::steady_clock::now();
    run(batch);
    finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void finish() override { check(api().clFinish(queue_.get()), "finish its work"); }

 private:
  Owned queue_;
};

class ClDriver final : public Driver {
 public:
  ClDriver(Handle device, Properties properties)
      : device_(device),
        properties_(std::move(properties)),
        context_(create("open the device", api().clCreateContext, nullptr, 1, &device_, nullptr, nullptr)),
        queue_(new_queue()),
        largest_allocation_(property<std::uint64_t>(device, kLargestAllocation)) {
    if (const auto most = property<size_t>(device, kLargestGroup); most < kGroupSize) {
      throw MachineError(fmt::format("{} runs groups of at most {} work-items, and Plait's kernels need {}",
                                     properties_.name, most, kGroupSize));
    }
    if ((property<Flags>(device, kFloat32Config) & kRoundsDivision) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  const Properties& properties() const override { return properties_; }

  std::shared_ptr<Memory> allocate(size_t bytes) override {
    if (bytes > largest_allocation_) {
      throw MachineError(
          fmt::format("{} is out of memory: {} are needed in one piece, and it gives at most {}",
                      properties_.name, format_bytes(bytes), format_bytes(largest_allocation_)));
    }
    return std::make_shared<ClMemory>(new_buffer(kReadWrite, bytes), bytes, queue_);
  }

  Buffer allocate_pinned(size_t bytes) override {
    const std::shared_ptr<void> buffer =
        Owned(new_buffer(kReadWrite | kHostAllocated, bytes), api().clReleaseMemObject);
    void* mapped = create("pin memory", api().clEnqueueMapBuffer, queue_, buffer.get(), 1,
                          kMapRead | kMapWrite, 0, bytes, 0, nullptr, nullptr);
    return {static_cast<std::byte*>(mapped), [buffer, queue = queue_](std::byte* data) {
              api().clEnqueueUnmapMemObject(queue, buffer.get(), data, 0, nullptr, nullptr);
              api().clFinish(queue);
            }};
  }

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<ClQueue>(new_queue()); }

  Compiled compile(const std::string& source, const std::string& kernel,
                   const std::vector<std::string>& /*options*/) override {
    const auto lock = lock_programs();
    const char* text = source.c_str();
    const Owned program(create("take a kernel", api().clCreateProgramWithSource, context_, 1, &text, nullptr),
                        api().clReleaseProgram);
    if (const Status status = build(program); status != kSuccess) {
      throw MachineError(
          fmt::format("{} could not build the kernel {} (error {}): {}", properties_.name, kernel, status,
                      text_of(api().clGetProgramBuildInfo, program.get(), device_, kBuildLog)));
    }
    // PoCL has a cache of its own, and would compile once more to make a binary.
    const bool is_pocl = properties_.identity.find("PoCL") != std::string::npos;
    return {function_of(program, kernel), is_pocl ? "" : binary_of(program)};
  }

  std::shared_ptr<const Function> load(const std::string& binary, const std::string& kernel) override {
    const auto lock = lock_programs();
    const char* bytes = binary.data();
    const size_t size = binary.size();
    Status status = kSuccess;
    const Owned program(
        api().clCreateProgramWithBinary(context_, 1, &device_, &size, &bytes, nullptr, &status),
        api().clReleaseProgram);
    return status == kSuccess && build(program) == kSuccess ? function_of(program, kernel) : nullptr;
  }

 private:
  Handle new_queue() const {
    return create("make a queue", api().clCreateCommandQueue, context_, device_, 0);
  }

  Handle new_buffer(Flags flags, size_t bytes) const {
    return create(fmt::format("allocate {}", format_bytes(bytes)), api().clCreateBuffer, context_, flags,
                  std::max<size_t>(bytes, 1), nullptr);
  }

  Status build(const Owned& program) const {
    return api().clBuildProgram(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
  }

  std::shared_ptr<const Function> function_of(const Owned& program, const std::string& kernel) const {
    return std::make_shared<ClFunction>(
        create("find a kernel", api().clCreateKernel, program.get(), kernel.c_str()), device_);
  }

  static std::string binary_of(const Owned& program) {
    size_t size = 0;
    check(api().clGetProgramInfo(program.get(), kBinarySizes, sizeof size, &size, nullptr), "save a kernel");
    std::string binary(size, '\0');
    char* bytes = binary.data();
    check(api().clGetProgramInfo(program.get(), kBinaries, sizeof bytes, static_cast<void*>(&bytes), nullptr),
          "save a kernel");
    return binary;
  }

  // A Driver lasts as long as the process, so these are never released.
  Handle device_;
  Properties properties_;
  Handle context_;
  Handle queue_;  // for blocking calls
  size_t largest_allocation_;
  std::string options_ = "-cl-std=CL1.2 -w";
};

/// Calls a function that lists handles, and that gives the status `none` for an empty list.
template <class List, class... Arguments>
std::vector<Handle> list_of(Status none, List list, Arguments... arguments) {
  Count count = 0;
  const Status status = list(arguments..., 0, nullptr, &count);
  if (status == none || (status == kSuccess && count == 0)) return {};
  check(status, "list its devices");
  std::vector<Handle> handles(count);
  check(list(arguments..., count, handles.data(), nullptr), "list its devices");
  return handles;
}

AvailableDevice describe_device(Handle platform, Handle device) {
  const auto text = [&](Name name) { return text_of(api().clGetDeviceInfo, device, name); };
  const std::string name =
      fmt::format("{} ({})", text(kDeviceName), text_of(api().clGetPlatformInfo, platform, kPlatformName));
  const Properties properties = {
      .name = name,
      .identity = fmt::format("{}|{}|{}", name, text(kDeviceVersion), text(kDriverVersion)),
      .memory = property<std::uint64_t>(device, kMemorySize),
      .compute_units = static_cast<int>(property<Count>(device, kComputeUnits)),
      .is_cpu = (property<Flags>(device, kDeviceType) & kTypeCpu) != 0,
      .has_float64 = text(kExtensions).find("cl_khr_fp64") != std::string::npos};
  return {properties, [=] { return std::make_unique<ClDriver>(device, properties); }};
}

}  // namespace
}  // namespace plait::gpu::cl

std::vector<plait::gpu::AvailableDevice> plait::gpu::find_opencl_devices() {
  using namespace cl;  // NOLINT(google-build-using-namespace): this file's own
  std::vector<AvailableDevice> devices;
  for (Handle platform : list_of(kPlatformNotFound, api().clGetPlatformIDs)) {
    for (Handle device :
         list_of(kDeviceNotFound, api().clGetDeviceIDs, platform, kTypeGpu | kTypeAccelerator | kTypeCpu))
      devices.push_back(describe_device(platform, device));
  }
  if (devices.empty()) throw MachineError("no OpenCL driver offers a device; install your GPU's, or PoCL");
  std::ranges::stable_partition(devices, [](const AvailableDevice& each) { return !each.properties.is_cpu; });
  return devices;
}
