#include "runtime/plain_steps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/print.hpp"
#include "ops/reference.hpp"

namespace plait::runtime {
namespace {

ir::HostView on_host(const Placed& tensor, const Frame& frame) {
  return {tensor.dtype, frame.at(tensor.base), &tensor.layout};
}

void lower_shuffle(const ir::Shuffle& shuffle, PlanBuilder& builder) {
  const Address from = builder.address_of(*shuffle.from());
  const Address into = builder.address_of(*shuffle.into());
  const std::size_t bytes = size_of(shuffle.from()->dtype());
  builder.add({"shuffle", 1, [=, moves = shuffle.moves](const Frame& frame, std::int64_t /*task*/) {
                 for (const ir::Shuffle::Move& move : moves) {
                   std::memcpy(frame.at(into) + move.into * bytes, frame.at(from) + move.from * bytes, bytes);
                 }
               }});
}

void lower_transfer(const ir::Transfer& transfer, PlanBuilder& builder) {
  const bool incoming = transfer.operands().empty();
  Placed tensor = builder.place(transfer.tensor());
  // Short lines are slow to copy.
  tensor.layout = tensor.layout.reshape({tensor.layout.size()}).value_or(tensor.layout);
  const ir::Layout dense = ir::Layout::row_major(tensor.layout.shape);
  const std::size_t bytes = dense.size() * size_of(tensor.dtype);

  const auto task = [=, stream = transfer.stream](const Frame& frame, std::int64_t /*task*/) {
    Endpoint& end = frame.endpoint(stream);
    ir::HostView host = ops::view_of(*end.buffer, dense);
    host.data += end.position;
    if (incoming && end.callback) end.callback(*end.buffer);
    if (incoming) {
      ops::copy(host, on_host(tensor, frame));
    } else {
      ops::copy(on_host(tensor, frame), host);
    }
    if (!incoming && end.callback) end.callback(*end.buffer);
    end.position = end.position + bytes < end.buffer->size_bytes() ? end.position + bytes : 0;
  };
  builder.add({fmt::format("{} {:?}", incoming ? "receive" : "send", ir::name_of_stream(transfer)), 1, task});
}

/// An Eval or a Copy.
void lower_to_reference(const ir::Instr& instr, PlanBuilder& builder) {
  std::vector<Placed> tensors;
  for (const ir::Object* operand : instr.operands()) tensors.push_back(builder.place(*operand));
  for (const ir::Object* result : instr.results()) tensors.push_back(builder.place(*result));
  const auto* eval = instr.as<ir::Eval>();
  const std::shared_ptr<const ir::Op> op = eval != nullptr ? eval->op() : nullptr;

  const auto task = [tensors, op, operands = instr.operands().size()](const Frame& frame,
                                                                      std::int64_t /*task*/) {
    const std::span views(frame.local<ir::HostView>(), tensors.size());
    std::ranges::transform(tensors, views.begin(),
                           [&](const Placed& tensor) { return on_host(tensor, frame); });
    if (op == nullptr) return ops::copy(views[0], views[1]);
    op->evaluate(views.first(operands), views.subspan(operands));
  };
  builder.add(
      {"reference " + (op != nullptr ? op->name() : "copy"), 1, task, tensors.size() * sizeof(ir::HostView)});
}

}  // namespace

void lower_plainly(const ir::Instr& instr, PlanBuilder& builder, int threads) {
  if (const auto* execute = instr.as<ir::Execute>()) return lower_execute(*execute, builder, threads);
  if (const auto* transfer = instr.as<ir::Transfer>()) return lower_transfer(*transfer, builder);
  if (const auto* shuffle = instr.as<ir::Shuffle>()) return lower_shuffle(*shuffle, builder);
  lower_to_reference(instr, builder);
}

}  // namespace plait::runtime
