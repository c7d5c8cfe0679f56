#pragma once

#include "poplar/Executable.hpp"
#include "poplar/Graph.hpp"
#include "poplar/ProfileValue.hpp"
#include "poplar/StreamCallback.hpp"

namespace pva {
class Report;
}  // namespace pva

namespace poplar {

/// A callback that is told how much of a compilation is done, and out of how much.
using ProgressFunc = std::function<void(int, int)>;

PLAIT_API Executable compileGraph(const Graph& graph, ArrayRef<program::Program> programs,
                                  const OptionFlags& options = {}, const ProgressFunc& progress = {},
                                  const DebugContext& debugContext = {});

/// Compiled programs with the memory to run them. It may outlive its Graph and its Device.
class PLAIT_API Engine {
 public:
  using ProgressFunc = poplar::ProgressFunc;

  /// A moment, with how far the Engine had got by then.
  class TimerTimePoint {
    friend class Engine;
    std::chrono::steady_clock::time_point time_;
    double running_ = 0;
  };

  Engine(const Graph& graph, ArrayRef<program::Program> programs, const OptionFlags& options = {},
         const ProgressFunc& progress = {}, const DebugContext& debugContext = {})
      : Engine(compileGraph(graph, programs, options, progress, debugContext)) {}
  Engine(const Graph& graph, const program::Program& program, const OptionFlags& options = {},
         const ProgressFunc& progress = {}, const DebugContext& debugContext = {})
      : Engine(compileGraph(graph, {&program, 1}, options, progress, debugContext)) {}
  Engine(Executable&& executable, const OptionFlags& options = {});

  /// Gives every variable its initial value. Streams stay connected.
  void load(const Device& device);
  void run(unsigned program = 0, const std::string& debugName = "");
  void loadAndRun(const Device& device, unsigned program = 0);

  /// Every transfer uses the same buffer.
  void connectStream(StringRef handle, void* buffer);
  /// Each transfer takes the next part of [begin, end), and wraps round at the end.
  void connectStream(StringRef handle, void* begin, void* end);
  void connectStreamToCallback(StringRef handle, StreamCallbackHandle callback);
  void connectStream(const DataStream& stream, void* buffer) { connectStream(stream.handle(), buffer); }
  void connectStream(const DataStream& stream, void* begin, void* end) {
    connectStream(stream.handle(), begin, end);
  }
  void connectStreamToCallback(const DataStream& stream, StreamCallbackHandle callback) {
    connectStreamToCallback(stream.handle(), std::move(callback));
  }
  /// There is one replica, whose index is 0.
  void connectStream(StringRef handle, unsigned replica, void* begin, void* end);
  void connectStreamToCallback(StringRef handle, unsigned replica, StreamCallbackHandle callback);

  /// These copy one row of a RemoteBuffer.
  void copyToRemoteBuffer(const void* from, StringRef handle, std::uint64_t row, unsigned replica = 0);
  void copyFromRemoteBuffer(StringRef handle, void* into, std::uint64_t row, unsigned replica = 0);

  void readTensor(StringRef handle, void* buffer);
  void readTensor(StringRef handle, void* begin, void* end);
  void writeTensor(StringRef handle, const void* buffer);
  void writeTensor(StringRef handle, const void* begin, const void* end);

  /// Where PrintTensor writes, in the place of standard output. It must outlive the runs.
  void setPrintTensorStream(std::ostream& out);

  void printProfileSummary(std::ostream& out, const OptionFlags& options = {}) const;
  /// The machine, and on an IPUModel the bytes on each tile.
  ProfileValue getGraphProfile() const;
  /// The profiled runs, and on an IPUModel their cycles.
  ProfileValue getExecutionProfile() const;
  /// The blocks of the profiled runs. <pva/pva.hpp> declares the result.
  pva::Report getReport() const;
  /// Writes CSV: each profiled run's program, and its start and end in seconds since the Engine was loaded.
  void reportIntervals(std::ostream& out) const;

  /// Runs are profiled until this is called.
  void disableExecutionProfiling();
  void enableExecutionProfiling();
  /// Forgets the runs so far.
  void resetExecutionProfile();

  TimerTimePoint getTimeStamp() const;
  /// The seconds between two moments, and how many of them were spent in `run`.
  std::string reportTiming(const TimerTimePoint& start, const TimerTimePoint& end) const;

  void serializeExecutable(std::ostream& out) const { executable_.serialize(out); }

 private:
  Executable executable_;
};

}  // namespace poplar
