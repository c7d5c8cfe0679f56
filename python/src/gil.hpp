#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace plait::python {

/// Lets other Python threads run for as long as it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting Python ends a daemon thread by unwinding its stack, which would abort the process here.
      // Wait for the exit instead, as Python itself does from 3.14.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace plait::python
