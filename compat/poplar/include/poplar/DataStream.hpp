#pragma once

#include "poplar/Type.hpp"

namespace poplar {

enum class DataStreamType { HostToDeviceFIFO, DeviceToHostFIFO };

/// There is one replica, so these mean the same.
enum class ReplicatedStreamMode { REPLICATE, BROADCAST };

class DataStream {
 public:
  const std::string& handle() const { return handle_; }
  DataStreamType type() const { return direction_; }
  Type elementType() const { return element_type_; }
  /// The number of elements in one transfer.
  std::size_t numElements() const { return size_; }

 private:
  friend class Graph;
  friend struct detail::Access;
  std::string handle_;
  DataStreamType direction_ = DataStreamType::HostToDeviceFIFO;
  Type element_type_;
  std::size_t size_ = 0;
};

/// Rows of elements in the host's memory, which programs and the host both reach. They start as zeros.
class RemoteBuffer {
 public:
  const std::string& handle() const { return handle_; }
  Type elementType() const { return element_type_; }
  /// The number of elements in a row.
  std::size_t numElements() const { return size_; }
  std::size_t getRepeats() const { return rows_; }

 private:
  friend class Graph;
  friend struct detail::Access;
  std::string handle_;
  Type element_type_;
  std::size_t size_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace poplar
