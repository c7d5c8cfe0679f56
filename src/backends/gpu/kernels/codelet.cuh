// Runs a vertex class on CUDA. It comes before the user's code, and so keeps to its own namespace.

namespace plait::stub {

// See Control, in work.hpp.
struct Control {
  int halted, fault, fault_step, send_bytes;
  long long fault_a, fault_b, halt_seen;
};

// An assertion may fail at any depth of calls, and finds these here. All threads write the same values.
__shared__ Control* control;
__shared__ int step_number;

__device__ inline long long item() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

// Later codelets are halted too, since they may trust what this vertex was to check.
__device__ inline void stop(int fault) {
  if (atomicCAS(&control->fault, 0, fault) == 0) {
    control->fault_step = step_number;
    control->fault_a = item();
    control->halted = 1;
  }
}

// Takes the place of the exception that `assert` throws on the host.
template <int Fault>
struct FailedAssertion {
  __device__ FailedAssertion(const char*) {
    stop(Fault);
    asm("exit;");
  }
};

template <int Workers, class V>
__device__ auto compute(V& vertex, unsigned worker) {
  if constexpr (Workers == 1) {
    return vertex.compute();
  } else {
    return vertex.compute(worker);
  }
}

// The workers of a vertex are neighbouring threads.
template <class V, int Workers, int FaultIfFalse>
__device__ void run(Control* block, char* objects, long long step, long long count) {
  if (block->halted || item() >= count * Workers) return;
  control = block;
  step_number = (int)step;
  V& vertex = reinterpret_cast<V*>(objects)[item() / Workers];
  const unsigned worker = item() % Workers;
  if constexpr (std::is_void_v<decltype(stub::compute<Workers>(vertex, worker))>) {
    stub::compute<Workers>(vertex, worker);
  } else if (!stub::compute<Workers>(vertex, worker)) {
    stop(FaultIfFalse);
  }
}

}  // namespace plait::stub
