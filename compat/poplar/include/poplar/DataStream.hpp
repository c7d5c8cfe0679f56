#pragma once

#include "poplar/Type.hpp"

namespace poplar {

enum class DataStreamType { HostToDeviceFIFO, DeviceToHostFIFO };

class DataStream {
 public:
  const std::string& handle() const { return handle_; }
  DataStreamType type() const { return direction_; }
  Type elementType() const { return element_type_; }
  /// The number of elements in one transfer.
  std::size_t numElements() const { return size_; }

 private:
  friend class Graph;
  std::string handle_;
  DataStreamType direction_ = DataStreamType::HostToDeviceFIFO;
  Type element_type_;
  std::size_t size_ = 0;
};

}  // namespace poplar
