// CUDA's source, built by the host's compiler and run on one core. The threads of a block are coroutines.
// STAND_IN_CXX is the compiler's command, and STAND_IN_OBJECTS a folder that keeps what it has built.
#pragma once

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>

#include "thread.hpp"

class HostKernel {
 public:
  using Word = unsigned long long;  // NOLINT(google-runtime-int): as NVIDIA has it

  /// False if it does not build.
  bool build(std::string source, const std::string& name) {
    for (const auto& [assembly, code] : std::initializer_list<std::array<const char*, 2>>{
             {"asm(\"exit;", "this_thread.exit()"},
             {"asm(\"cvt.f32.f16", "x = __builtin_bit_cast(_Float16, bits)"},
             {"asm(\"cvt.rn.f16.f32", "bits = __builtin_bit_cast(u16, (_Float16)x)"},
             {"asm(\"cvt.rn.f16.f64", "bits = __builtin_bit_cast(u16, (_Float16)x)"}}) {
      if (const std::size_t at = source.find(assembly); at != std::string::npos)
        source.replace(at, source.find(");", at) + 1 - at, code);
    }
    source += "\nextern \"C\" int call(const unsigned long long* words) { return call_kernel(" + name +
              ", words); }\n";
    const std::string object =
        std::getenv("STAND_IN_OBJECTS") + ("/" + std::to_string(std::hash<std::string>()(source)));
    if (!std::filesystem::exists(object)) {
      const std::string draft = object + "." + std::to_string(gettid());
      std::ofstream(draft + ".cpp") << source;
      const std::string command = "$STAND_IN_CXX '" + draft + ".cpp' -o '" + draft + "'";
      // NOLINTNEXTLINE(bugprone-command-processor): the test's own command, which the shell splits
      const bool is_built = std::system(command.c_str()) == 0;
      std::filesystem::remove(draft + ".cpp");
      if (!is_built) return false;
      std::filesystem::rename(draft, object);
    }
    void* const library = dlopen(object.c_str(), RTLD_NOW);
    if (library == nullptr) return false;
    call_ = reinterpret_cast<int (*)(const Word*)>(dlsym(library, "call"));
    thread_ = static_cast<Thread*>(dlsym(library, "this_thread"));
    return true;
  }

  int parameter_count() const { return call_(nullptr); }

  /// One launch at a time. Blocks and threads go backwards, since a GPU promises no order.
  void launch(unsigned blocks, unsigned threads, const Word* words) const {
    running_ = this;
    words_ = words;
    for (unsigned block = blocks; block-- > 0;) {
      *thread_ = {{}, {block}, {threads}, {blocks}, wait, exit, shuffle};
      const std::span all(coroutines_.data(), threads);
      for (Coroutine& coroutine : all) coroutine.has_ended = false;
      while (!std::ranges::all_of(all, &Coroutine::has_ended)) {
        for (unsigned warp = (threads + kWarp - 1) / kWarp; warp-- > 0;)
          run_to_barrier(warp * kWarp, std::min(threads, (warp + 1) * kWarp));
      }
    }
  }

 private:
  // The compiler's own jumps, unlike swapcontext, make no system call.
  using Place = std::array<void*, 5>;
  struct Coroutine {
    Place start;
    Place last;
    void* stack;
    bool has_ended;
    // The shuffle that it waits in, unless `line` is 0.
    int line;
    unsigned source;
    Word given;
    Word taken;
  };
  static constexpr unsigned kWarp = 32;

  /// Runs a warp, through any shuffles, until each of its threads has ended or waits for the block.
  void run_to_barrier(unsigned first, unsigned end) const {
    const std::span warp(&coroutines_[first], end - first);
    while (true) {
      for (unsigned number = end; number-- > first;) {
        thread_->number.x = number;
        if (!coroutines_[number].has_ended) resume(coroutines_[number]);
      }
      const auto same_line = std::ranges::count(warp, warp[0].line, &Coroutine::line);
      if (same_line != (warp[0].line == 0 ? std::ssize(warp) : kWarp)) {
        std::fputs("a rule of CUDA is broken: all of a warp must meet in a shuffle\n", stderr);
        std::abort();
      }
      if (warp[0].line == 0) return;
      for (Coroutine& lane : warp) lane.taken = warp[lane.source].given;
    }
  }

  [[noreturn, gnu::noinline]] static void jump(Place& place) { __builtin_longjmp(place.data(), 1); }
  static Coroutine& current() { return coroutines_[running_->thread_->number.x]; }

  [[gnu::noinline]] static void resume(Coroutine& coroutine) {
    constexpr std::size_t kStackBytes = 256 << 10;
    if (__builtin_setjmp(launcher_.data()) != 0) return;
    if (coroutine.stack != nullptr) jump(coroutine.last);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {coroutine.stack = std::malloc(kStackBytes), 0, kStackBytes};
    makecontext(&context, run, 0);
    setcontext(&context);
  }

  static void run() {
    __builtin_setjmp(current().start.data());
    running_->call_(words_);
    exit();
  }

  [[gnu::noinline]] static void wait() {
    if (__builtin_setjmp(current().last.data()) == 0) jump(launcher_);
  }

  static void shuffle(void* value, unsigned bytes, unsigned lane, int line) {
    Coroutine& own = current();
    std::memcpy(&own.given, value, bytes);
    own.source = lane;
    own.line = line;
    wait();
    own.line = 0;
    std::memcpy(value, &own.taken, bytes);
  }

  static void exit() {
    current().last = current().start;
    current().has_ended = true;
    jump(launcher_);
  }

  int (*call_)(const Word*) = nullptr;
  Thread* thread_ = nullptr;

  static inline std::array<Coroutine, 1024> coroutines_;
  static inline Place launcher_;
  static inline const HostKernel* running_;
  static inline const Word* words_;
};
