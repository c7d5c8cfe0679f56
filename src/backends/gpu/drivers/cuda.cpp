#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backends/gpu/drivers/cuda_api.hpp"
#include "backends/gpu/drivers/driver.hpp"
#include "backends/gpu/drivers/nvrtc.hpp"
#include "base/fail.hpp"

namespace plait::gpu::cuda {
namespace {

/// Owns a handle, and releases it within its context. A failure then, as when the process is ending, can only
/// be ignored.
template <class Release>
std::shared_ptr<void> own(Handle context, Handle handle, Release release) {
  return {handle, [=](Handle owned) {
            if (driver().cuCtxPushCurrent_v2(context) != kSuccess) return;
            release(owned);
            Handle left = nullptr;
            driver().cuCtxPopCurrent_v2(&left);
          }};
}

/// Calls a function whose first parameter is for the handle that it makes.
template <class Release, class Create, class... Arguments>
std::shared_ptr<void> create(Handle context, std::string_view action, Release release, Create function,
                             Arguments... arguments) {
  const InContext scope(context);
  Handle handle = nullptr;
  check(function(&handle, arguments...), action);
  return own(context, handle, release);
}

std::shared_ptr<void> create_stream(Handle context, int flags = kNonBlocking) {
  return create(context, "make a stream", driver().cuStreamDestroy_v2, driver().cuStreamCreate, flags);
}

std::shared_ptr<void> create_event(Handle context, int flags) {
  return create(context, "make an event", driver().cuEventDestroy_v2, driver().cuEventCreate, flags);
}

/// CUDA tells from each address whether it is the host's or the device's.
void copy_async(void* into, const void* from, size_t bytes, Handle stream) {
  check(driver().cuMemcpyAsync(std::bit_cast<DevicePointer>(into), std::bit_cast<DevicePointer>(from), bytes,
                               stream),
        "copy");
}

void zero_async(void* where, size_t bytes, Handle stream) {
  check(driver().cuMemsetD8Async(std::bit_cast<DevicePointer>(where), 0, bytes, stream), "clear memory");
}

/// A device's context and memory. Its stream serves the blocking calls, and other libraries' imports.
class CudaSpace final : public runtime::AddressSpace {
 public:
  CudaSpace(int device, int ordinal) : ordinal_(ordinal) {
    // The primary context is the one that cuBLAS and the host program's other libraries use.
    check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the device");
    // It follows the default stream, on which another library may have written to an array that it borrowed.
    stream_ = create_stream(context_, /*flags=*/0);
  }

  Handle context() const { return context_; }
  Handle stream() const { return stream_.get(); }
  std::string device() const override { return fmt::format("cuda:{}", ordinal_); }
  std::uintptr_t import_stream() const override { return std::bit_cast<std::uintptr_t>(stream()); }

  /// Freeing it waits for the device, and so for any other library's work on it.
  std::shared_ptr<void> reserve(size_t bytes) override {
    const InContext scope(context_);
    DevicePointer start = 0;
    check(driver().cuMemAlloc_v2(&start, std::max<size_t>(bytes, 1)),
          fmt::format("allocate {}", format_bytes(bytes)));
    return own(context_, std::bit_cast<Handle>(start),
               [](Handle owned) { driver().cuMemFree_v2(std::bit_cast<DevicePointer>(owned)); });
  }

  void copy(void* into, const void* from, size_t bytes) override {
    if (bytes == 0) return;
    const InContext scope(context_);
    copy_async(into, from, bytes, stream());
    check(driver().cuStreamSynchronize(stream()), "copy");
  }

  void zero(void* where, size_t bytes) override {
    const InContext scope(context_);
    zero_async(where, bytes, stream());
    check(driver().cuStreamSynchronize(stream()), "clear memory");
  }

 private:
  int ordinal_;
  Handle context_ = nullptr;
  std::shared_ptr<void> stream_;
};

class CudaMemory final : public Memory {
 public:
  CudaMemory(CudaSpace& space, size_t bytes) : CudaMemory(space, space.reserve(bytes), bytes) {}
  CudaMemory(CudaSpace& space, std::shared_ptr<void> start, size_t bytes)
      : space_(&space), start_(std::move(start)), bytes_(bytes) {}

  static std::byte* at(Location location) {
    const auto* memory = static_cast<const CudaMemory*>(location.memory);
    return memory != nullptr ? static_cast<std::byte*>(memory->start_.get()) + location.offset : nullptr;
  }

  size_t size_bytes() const override { return bytes_; }
  void read(void* host) const override { space_->copy(host, start_.get(), bytes_); }
  void write(const void* host) override { space_->copy(start_.get(), host, bytes_); }

 private:
  CudaSpace* space_;
  std::shared_ptr<void> start_;
  size_t bytes_;
};

struct CudaFunction final : Function {
  std::shared_ptr<void> module;
  Handle handle = nullptr;
};

/// cuBLAS on one stream. A workspace of its own lets its calls be captured, and repeat bit for bit.
class Blas {
 public:
  Blas(CudaSpace& space, Handle stream) : workspace_(space.reserve(kWorkspaceBytes)) {
    Handle handle = nullptr;
    check_blas(cublas().cublasCreate_v2(&handle));
    handle_ = own(space.context(), handle, cublas().cublasDestroy_v2);
    check_blas(cublas().cublasSetStream_v2(handle, stream));  // first, as it resets the workspace
    check_blas(cublas().cublasSetWorkspace_v2(handle, workspace_.get(), kWorkspaceBytes));
    check_blas(cublas().cublasSetMathMode(handle, kWithoutTf32));
  }

  void multiply(const GemmCall& call) const {
    static constexpr std::array<float, 2> kFloats = {0, 1};
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    const auto& [dtype, m, n, k, batches, a, b, c] = call.shape;
    const bool is_double = dtype == DType::float64;
    const int result = is_double ? kFloat64 : kFloat32;
    const int factors = dtype == DType::float16 ? kFloat16 : result;
    const auto scalar = [&](int value) -> const void* {
      if (is_double) return &kDoubles.at(value);
      return &kFloats.at(value);
    };
    const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
    check_blas(cublas().cublasGemmStridedBatchedEx(
        handle_.get(), a.is_transposed ? kTransposed : kPlain, b.is_transposed ? kTransposed : kPlain,
        narrow(m), narrow(n), narrow(k), scalar(1), CudaMemory::at(call.a), factors, narrow(a.leading),
        a.batch_stride, CudaMemory::at(call.b), factors, narrow(b.leading), b.batch_stride, scalar(0),
        CudaMemory::at(call.c), result, narrow(c.leading), c.batch_stride, narrow(batches),
        is_double ? kSumsInFloat64 : kSumsInFloat32, kAnyAlgorithm));
  }

 private:
  static constexpr size_t kWorkspaceBytes = 32 << 20;  // what NVIDIA advises for Hopper

  static void check_blas(Status status) {
    if (status != 0)
      throw MachineError(fmt::format("cuBLAS failed: {}", cublas().cublasGetStatusString(status)));
  }

  std::shared_ptr<void> workspace_;
  std::shared_ptr<void> handle_;
};

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(CudaSpace& space)
      : space_(&space), context_(space.context()), stream_(create_stream(context_)) {}

  void upload(const std::byte* pinned, Location into, size_t bytes) override {
    const InContext scope(context_);
    copy_async(CudaMemory::at(into), pinned, bytes, stream_.get());
  }

  void download(Location from, std::byte* pinned, size_t bytes) override {
    const InContext scope(context_);
    copy_async(pinned, CudaMemory::at(from), bytes, stream_.get());
  }

  void zero(Location where, size_t bytes) override {
    const InContext scope(context_);
    zero_async(CudaMemory::at(where), bytes, stream_.get());
  }

  void await_imports() override {
    const InContext scope(context_);
    if (!imported_) imported_ = create_event(context_, kUntimed);
    check(driver().cuEventRecord(imported_.get(), space_->stream()), "record an event");
    check(driver().cuStreamWaitEvent(stream_.get(), imported_.get(), 0), "wait for another library");
  }

  /// The first run is not captured as a graph, which lets cuBLAS and the modules set themselves up outside
  /// any capture.
  Submission run(Batch& batch) override {
    // Any thread that waits for the whole device spoils a capture, so one failure says little.
    constexpr int kMostFailures = 3;
    const InContext scope(context_);
    auto& [has_run, failures, graph] = batch.recordings[this];
    Submission submission;
    if (std::exchange(has_run, true) && batch.calls.size() > 1 && graph == nullptr &&
        failures < kMostFailures) {
      try {
        graph = record(batch);
      } catch (const MachineError& error) {
        // Nothing has run yet, so a fault in the calls themselves will occur again.
        if (++failures == kMostFailures) submission.failure = error.what();
      }
    }
    submission.is_replay = graph != nullptr;
    if (submission.is_replay) {
      check(driver().cuGraphLaunch(graph.get(), stream_.get()), "launch a graph");
    } else {
      issue(batch);
    }
    return submission;
  }

  double time(Batch& batch) override {
    const InContext scope(context_);
    for (std::shared_ptr<void>& event : events_) {
      if (!event) event = create_event(context_, 0);
    }
    check(driver().cuEventRecord(events_[0].get(), stream_.get()), "record an event");
    issue(batch);
    check(driver().cuEventRecord(events_[1].get(), stream_.get()), "record an event");
    finish();
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, events_[0].get(), events_[1].get()), "time a step");
    return milliseconds / 1e3;
  }

  void finish() override {
    const InContext scope(context_);
    check(driver().cuStreamSynchronize(stream_.get()), "finish its work");
  }

 private:
  void issue(const Batch& batch) {
    for (const Call& call : batch.calls) {
      if (const auto* kernel = std::get_if<KernelCall>(&call)) {
        launch(*kernel);
      } else {
        if (!blas_) blas_ = std::make_unique<Blas>(*space_, stream_.get());
        blas_->multiply(std::get<GemmCall>(call));
      }
    }
  }

  void launch(const KernelCall& call) {
    values_.clear();
    for (const Memory* memory : call.pointers)
      values_.push_back(std::bit_cast<DevicePointer>(CudaMemory::at({memory})));
    values_.insert(values_.end(), call.words.begin(), call.words.end());
    parameters_.clear();
    for (DevicePointer& value : values_) parameters_.push_back(&value);
    check(driver().cuLaunchKernel(static_cast<const CudaFunction*>(call.function)->handle,
                                  static_cast<unsigned>(call.groups), 1, 1, call.group_size, 1, 1, 0,
                                  stream_.get(), parameters_.data(), nullptr),
          "launch a kernel");
  }

  std::shared_ptr<void> record(const Batch& batch) {
    check(driver().cuStreamBeginCapture_v2(stream_.get(), kCaptureThisThread), "begin a graph");
    const auto end = [&] {
      Handle graph = nullptr;
      const Status status = driver().cuStreamEndCapture(stream_.get(), &graph);
      return std::pair(status, graph != nullptr ? own(context_, graph, driver().cuGraphDestroy) : nullptr);
    };
    try {
      issue(batch);
    } catch (...) {
      end();  // or the stream would stay in capture
      throw;
    }
    const auto [status, graph] = end();
    check(status, "end a graph");
    return create(context_, "instantiate a graph", driver().cuGraphExecDestroy,
                  driver().cuGraphInstantiateWithFlags, graph.get(), 0);
  }

  CudaSpace* space_;
  Handle context_;
  std::shared_ptr<void> stream_;
  std::unique_ptr<Blas> blas_;
  std::shared_ptr<void> imported_;
  std::array<std::shared_ptr<void>, 2> events_;
  std::vector<DevicePointer> values_;
  std::vector<void*> parameters_;
};

int attribute(int device, int name) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, name, device), "describe a device");
  return value;
}

class CudaDriver final : public Driver {
 public:
  CudaDriver(int device, int ordinal, Properties properties)
      : properties_(std::move(properties)),
        space_(device, ordinal),
        context_(space_.context()),
        resident_threads_(properties_.compute_units * attribute(device, kThreadsPerUnit)) {}

  const Properties& properties() const override { return properties_; }

  bool has_gemm() override {
    try {
      return cublas().cublasCreate_v2 != nullptr;
    } catch (const MachineError&) {
      return false;
    }
  }

  runtime::AddressSpace* address_space() override { return &space_; }

  std::shared_ptr<Memory> view(std::byte* address, size_t bytes) override {
    return std::make_shared<CudaMemory>(space_, std::shared_ptr<void>(Buffer(), address), bytes);
  }

  std::shared_ptr<Memory> allocate(size_t bytes) override {
    return std::make_shared<CudaMemory>(space_, bytes);
  }

  Buffer allocate_pinned(size_t bytes) override {
    return std::static_pointer_cast<std::byte>(
        create(context_, "pin memory", driver().cuMemFreeHost, driver().cuMemHostAlloc, bytes, 0));
  }

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<CudaQueue>(space_); }

  Compiled compile(const std::string& source, const std::string& kernel,
                   const std::vector<std::string>& options) override {
    std::vector<std::string> all = options.empty() ? std::vector<std::string>{"--fmad=false"} : options;
    all.insert(all.end(), {"-default-device", "-w"});
    std::string binary = compile_cuda(source, properties_.architecture, std::move(all));
    return {function_of(binary, kernel), binary};
  }

  std::shared_ptr<const Function> load(const std::string& binary, const std::string& kernel) override {
    try {
      return function_of(binary, kernel);
    } catch (const MachineError&) {
      return nullptr;  // compiling afresh meets the same fault, if the binary was not the cause
    }
  }

 private:
  std::shared_ptr<const Function> function_of(const std::string& binary, const std::string& kernel) const {
    const auto function = std::make_shared<CudaFunction>();
    function->module =
        create(context_, "load a kernel", driver().cuModuleUnload, driver().cuModuleLoadData, binary.c_str());
    const InContext scope(context_);
    check(driver().cuModuleGetFunction(&function->handle, function->module.get(), kernel.c_str()),
          "find a kernel");
    int local_bytes = 0;
    check(driver().cuFuncGetAttribute(&local_bytes, kLocalBytes, function->handle), "describe a kernel");
    check(driver().cuFuncGetAttribute(&function->largest_group, kLargestBlock, function->handle),
          "describe a kernel");
    function->private_bytes = static_cast<size_t>(local_bytes) * resident_threads_;
    return function;
  }

  Properties properties_;
  CudaSpace space_;
  Handle context_;
  int resident_threads_;
};

std::string describe_libraries() {
  const auto or_absence = [](std::string (*describe)()) -> std::string {
    try {
      return describe();
    } catch (const MachineError& error) {
      return error.what();
    }
  };
  static constexpr auto kFileOf = [](auto* function) {
    return file_of_code(reinterpret_cast<void*>(function)).string();
  };
  return fmt::format("{}; {}", or_absence([] {
                       return fmt::format("NVRTC {}: {}", nvrtc_version(), kFileOf(nvrtc().nvrtcVersion));
                     }),
                     or_absence([] { return "cuBLAS: " + kFileOf(cublas().cublasCreate_v2); }));
}

AvailableDevice describe_device(int ordinal) {
  const auto describe = [](Status status) { check(status, "describe a device"); };
  int device = 0;
  describe(driver().cuDeviceGet(&device, ordinal));
  std::array<char, 256> name{};
  describe(driver().cuDeviceGetName(name.data(), name.size() - 1, device));
  const int architecture = 10 * attribute(device, kMajor) + attribute(device, kMinor);
  Properties properties = {.name = fmt::format("{} (sm_{})", name.data(), architecture),
                           .identity = fmt::format("sm_{}", architecture),
                           .compute_units = attribute(device, kMultiprocessors),
                           .architecture = architecture,
                           .is_cuda = true};
  describe(driver().cuDeviceTotalMem_v2(&properties.memory, device));
  const auto open = [=] {
    Properties complete = properties;
    complete.identity += "|NVRTC " + nvrtc_version();
    return std::make_unique<CudaDriver>(device, ordinal, std::move(complete));
  };
  return {properties, open, describe_libraries};
}

}  // namespace
}  // namespace plait::gpu::cuda

std::vector<plait::gpu::AvailableDevice> plait::gpu::find_cuda_devices() {
  cuda::check(cuda::driver().cuInit(0), "start");
  int count = 0;
  cuda::check(cuda::driver().cuDeviceGetCount(&count), "count its devices");
  if (count == 0) throw MachineError("the NVIDIA driver sees no GPU");
  std::vector<AvailableDevice> devices;
  devices.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(cuda::describe_device(ordinal));
  return devices;
}
