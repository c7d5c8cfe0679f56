#include <algorithm>
#include <array>
#include <bit>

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

std::shared_ptr<void> create_stream(Handle context) {
  return create(context, "make a stream", driver().cuStreamDestroy_v2, driver().cuStreamCreate, kNonBlocking);
}

class CudaMemory final : public Memory {
 public:
  CudaMemory(Handle context, Handle stream, size_t bytes)
      : context_(context), stream_(stream), bytes_(bytes) {
    const InContext scope(context);
    check(driver().cuMemAlloc_v2(&start_, std::max<size_t>(bytes, 1)),
          fmt::format("allocate {}", format_bytes(bytes)));
    owner_ = own(context, this, [start = start_](Handle /*self*/) { driver().cuMemFree_v2(start); });
  }

  static DevicePointer at(Location location) {
    return location.memory != nullptr
               ? static_cast<const CudaMemory*>(location.memory)->start_ + location.offset
               : 0;
  }

  void read(void* host) const override {
    if (bytes_ == 0) return;
    const InContext scope(context_);
    check(driver().cuMemcpyDtoHAsync_v2(host, start_, bytes_, stream_), "download");
    check(driver().cuStreamSynchronize(stream_), "download");
  }

  void write(const void* host) override {
    if (bytes_ == 0) return;
    const InContext scope(context_);
    check(driver().cuMemcpyHtoDAsync_v2(start_, host, bytes_, stream_), "upload");
    check(driver().cuStreamSynchronize(stream_), "upload");
  }

 private:
  Handle context_;
  Handle stream_;
  size_t bytes_;
  DevicePointer start_ = 0;
  std::shared_ptr<void> owner_;
};

struct CudaFunction final : Function {
  std::shared_ptr<void> module;
  Handle handle = nullptr;
};

/// cuBLAS on one stream. A workspace of its own lets its calls be captured, and repeat bit for bit.
class Blas {
 public:
  Blas(Handle context, Handle stream) : workspace_(context, stream, kWorkspaceBytes) {
    Handle handle = nullptr;
    check_blas(cublas().cublasCreate_v2(&handle));
    handle_ = own(context, handle, cublas().cublasDestroy_v2);
    check_blas(cublas().cublasSetStream_v2(handle, stream));  // first, as it resets the workspace
    check_blas(cublas().cublasSetWorkspace_v2(handle, pointer({&workspace_}), kWorkspaceBytes));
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
        narrow(m), narrow(n), narrow(k), scalar(1), pointer(call.a), factors, narrow(a.leading),
        a.batch_stride, pointer(call.b), factors, narrow(b.leading), b.batch_stride, scalar(0),
        pointer(call.c), result, narrow(c.leading), c.batch_stride, narrow(batches),
        is_double ? kSumsInFloat64 : kSumsInFloat32, kAnyAlgorithm));
  }

 private:
  static constexpr size_t kWorkspaceBytes = 32 << 20;  // what NVIDIA advises for Hopper

  static void check_blas(Status status) {
    if (status != 0)
      throw MachineError(fmt::format("cuBLAS failed: {}", cublas().cublasGetStatusString(status)));
  }

  static void* pointer(Location location) { return std::bit_cast<void*>(CudaMemory::at(location)); }

  CudaMemory workspace_;
  std::shared_ptr<void> handle_;
};

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(Handle context) : context_(context), stream_(create_stream(context)) {}

  void upload(const std::byte* pinned, Location into, size_t bytes) override {
    const InContext scope(context_);
    check(driver().cuMemcpyHtoDAsync_v2(CudaMemory::at(into), pinned, bytes, stream_.get()), "upload");
  }

  void download(Location from, std::byte* pinned, size_t bytes) override {
    const InContext scope(context_);
    check(driver().cuMemcpyDtoHAsync_v2(pinned, CudaMemory::at(from), bytes, stream_.get()), "download");
  }

  void zero(Location where, size_t bytes) override {
    const InContext scope(context_);
    check(driver().cuMemsetD8Async(CudaMemory::at(where), 0, bytes, stream_.get()), "clear memory");
  }

  /// The first run is not captured as a graph, which lets cuBLAS and the modules set themselves up outside
  /// any capture.
  void run(Batch& batch) override {
    const InContext scope(context_);
    if (batch.runs++ == 0 || batch.calls.size() < 2) return issue(batch);
    try {
      if (batch.recording == nullptr) batch.recording = record(batch);
    } catch (const MachineError&) {
      // Any thread that waits for the whole device spoils a capture. Nothing has run yet, so the calls are
      // issued directly; a real error will occur again.
      return issue(batch);
    }
    check(driver().cuGraphLaunch(batch.recording.get(), stream_.get()), "launch a graph");
  }

  double time(Batch& batch) override {
    const InContext scope(context_);
    for (std::shared_ptr<void>& event : events_) {
      if (!event)
        event = create(context_, "make an event", driver().cuEventDestroy_v2, driver().cuEventCreate, 0);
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
        if (!blas_) blas_ = std::make_unique<Blas>(context_, stream_.get());
        blas_->multiply(std::get<GemmCall>(call));
      }
    }
  }

  void launch(const KernelCall& call) {
    values_.clear();
    for (const Memory* memory : call.pointers) values_.push_back(CudaMemory::at({memory}));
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

  Handle context_;
  std::shared_ptr<void> stream_;
  std::unique_ptr<Blas> blas_;
  std::array<std::shared_ptr<void>, 2> events_;
  std::vector<DevicePointer> values_;
  std::vector<void*> parameters_;
};

class CudaDriver final : public Driver {
 public:
  CudaDriver(int device, Properties properties) : properties_(std::move(properties)) {
    // The primary context is the one that cuBLAS and the host program's other libraries use.
    check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the device");
    stream_ = create_stream(context_);
  }

  const Properties& properties() const override { return properties_; }

  bool has_gemm() override {
    static const bool is_installed = [] {
      try {
        return cublas().cublasCreate_v2 != nullptr;
      } catch (const MachineError&) {
        return false;
      }
    }();
    return is_installed;
  }

  std::shared_ptr<Memory> allocate(size_t bytes) override {
    return std::make_shared<CudaMemory>(context_, stream_.get(), bytes);
  }

  Buffer allocate_pinned(size_t bytes) override {
    return std::static_pointer_cast<std::byte>(
        create(context_, "pin memory", driver().cuMemFreeHost, driver().cuMemHostAlloc, bytes, 0));
  }

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<CudaQueue>(context_); }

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
    return function;
  }

  Properties properties_;
  Handle context_ = nullptr;
  std::shared_ptr<void> stream_;  // for blocking calls
};

AvailableDevice describe_device(int ordinal) {
  const auto describe = [](Status status) { check(status, "describe a device"); };
  int device = 0;
  describe(driver().cuDeviceGet(&device, ordinal));
  const auto attribute = [&](int name) {
    int value = 0;
    describe(driver().cuDeviceGetAttribute(&value, name, device));
    return value;
  };
  std::array<char, 256> name{};
  describe(driver().cuDeviceGetName(name.data(), name.size() - 1, device));
  const int architecture = 10 * attribute(kMajor) + attribute(kMinor);
  Properties properties = {.name = fmt::format("{} (sm_{})", name.data(), architecture),
                           .identity = fmt::format("sm_{}|NVRTC {}", architecture, nvrtc_version()),
                           .compute_units = attribute(kMultiprocessors),
                           .architecture = architecture,
                           .is_cuda = true};
  describe(driver().cuDeviceTotalMem_v2(&properties.memory, device));
  return {properties, [=] { return std::make_unique<CudaDriver>(device, properties); }};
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
