#include "bridge.hpp"
#include "poplar/DeviceManager.hpp"
#include "poplar/IPUModel.hpp"

namespace poplar {

using detail::fail;

namespace {

struct Preset {
  const char* version;
  plait::TileMachine machine;
};

Preset find_preset(const std::string& version) {
  if (version == "ipu1") return {"ipu1", plait::TileMachine::mk1()};
  if (version == "ipu2") return {"ipu2", plait::TileMachine::mk2()};
  fail<invalid_machine_model>("there is no IPU version ", std::quoted(version), "; use ipu1 or ipu2");
}

}  // namespace

plait::TileMachine detail::to_machine(const Target& target) {
  return {.tiles = static_cast<int>(target.getNumTiles()),
          .bytes_per_tile = target.getBytesPerTile(),
          .clock_hz = target.getTileClockFrequency(),
          .workers = static_cast<int>(target.getNumWorkerContexts()),
          .exchange_bytes_per_cycle = static_cast<int>(target.getExchangeBytesPerCycle()),
          .sync_cycles = static_cast<int>(target.getMinIPUSyncDelay())};
}

std::string toString(TargetType type) {
  if (type == TargetType::CPU) return "CPU";
  return type == TargetType::IPU ? "IPU" : "IPU_MODEL";
}

IPUModel::IPUModel(const char* version) : IPUVersion(version) {
  const plait::TileMachine machine = find_preset(IPUVersion).machine;
  tilesPerIPU = machine.tiles;
  numWorkerContexts = machine.workers;
  memoryBytesPerTile = machine.bytes_per_tile;
  tileClockFrequency = machine.clock_hz;
  exchangeBytesPerCycle = machine.exchange_bytes_per_cycle;
  minIPUSyncDelay = machine.sync_cycles;
}

Target IPUModel::target(TargetType type) const {
  const std::uint64_t tiles = std::uint64_t{numIPUs} * tilesPerIPU;
  if (tiles == 0 || !std::in_range<int>(tiles)) {
    fail<invalid_machine_model>("a machine cannot have ", numIPUs, " IPUs of ", tilesPerIPU, " tiles");
  }
  Target result;
  result.type_ = type;
  result.arch_ = type == TargetType::CPU ? "cpu" : find_preset(IPUVersion).version;
  result.ipus_ = numIPUs;
  result.tiles_per_ipu_ = tilesPerIPU;
  result.workers_ = numWorkerContexts;
  result.bytes_per_tile_ = memoryBytesPerTile;
  result.clock_hz_ = tileClockFrequency;
  result.exchange_bytes_per_cycle_ = exchangeBytesPerCycle;
  result.sync_cycles_ = minIPUSyncDelay;
  result.data_path_bits_ = dataPathWidth;
  return result;
}

Device IPUModel::createDevice() const { return {target(TargetType::IPU_MODEL), 0}; }

Target Target::createCPUTarget() { return Device::createCPUDevice().getTarget(); }

Target Target::createIPUTarget(unsigned numIPUs, StringRef system, const OptionFlags&) {
  return createIPUTarget(numIPUs, find_preset(system).machine.tiles, system);
}

Target Target::createIPUTarget(unsigned numIPUs, unsigned tilesPerIPU, StringRef system, const OptionFlags&) {
  IPUModel model(system.cloneAsString().c_str());
  model.numIPUs = numIPUs;
  model.tilesPerIPU = tilesPerIPU;
  return model.target(TargetType::IPU);
}

std::size_t Target::getTypeSize(const Type& type) const { return size_of(detail::Access::dtype(type)); }

unsigned Target::getVectorWidth(const Type& type) const {
  return std::max<std::size_t>(data_path_bits_ / (CHAR_BIT * getTypeSize(type)), 1);
}

Device Device::createCPUDevice(unsigned numTiles) {
  IPUModel model;
  model.tilesPerIPU = numTiles;
  return {model.target(TargetType::CPU), 0};
}

Device Device::createVirtualDevice(unsigned tilesPerIPU) const {
  if (tilesPerIPU == 0 || tilesPerIPU > target_.getTilesPerIPU())
    fail<invalid_machine_model>("cannot take ", tilesPerIPU, " of an IPU's ", target_.getTilesPerIPU(),
                                " tiles");
  Device part = *this;
  part.target_.tiles_per_ipu_ = tilesPerIPU;
  return part;
}

DeviceManager::DeviceManager() {
  for (unsigned id = 0; id <= 6; ++id) devices_.push_back({Target::createIPUTarget(1U << id, "ipu2"), id});
}

Device DeviceManager::getDevice(unsigned id) const {
  if (id >= devices_.size())
    fail<poplar::runtime_error>("there is no device ", id, " among ", devices_.size());
  return devices_[id];
}

std::vector<Device> DeviceManager::getDevices(TargetType type, unsigned numIPUs) const {
  std::vector<Device> found = devices_;
  std::erase_if(found, [&](const Device& device) {
    return device.getTarget().getTargetType() != type || device.getTarget().getNumIPUs() != numIPUs;
  });
  return found;
}

}  // namespace poplar
