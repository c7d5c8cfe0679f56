#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace plait::python {

/// Makes a call of Python's C interface that may wait for the GIL.
template <class Call>
auto call_or_await_exit(const Call& call) noexcept {
  try {
    return call();
  } catch (...) {
    // An exiting Python ends a daemon thread by unwinding its stack, which would abort the process here.
    // Wait for the exit instead, as Python itself does from 3.14.
    while (true) pause();
  }
}

/// Lets other Python threads run for as long as it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    call_or_await_exit([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

template <class Work>
auto without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

/// Takes the GIL back, inside a WithoutGil, for as long as it lives.
class WithGil {
 public:
  WithGil() : state_(call_or_await_exit([] { return PyGILState_Ensure(); })) {}
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

}  // namespace plait::python
