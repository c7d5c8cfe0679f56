#include "formats/caffe/caffe_schema.hpp"

#include <array>
#include <map>
#include <sstream>

namespace plait::formats::caffe {
namespace {

/// Each message goes by the name of the field that holds it, and lists its fields by number from 1.
/// "N=" jumps to N. After a ':' comes `text`, `floats`, or the message whose fields it has.
///
/// Numbers on which forks disagree are left out, so that they are refused and not misread: pooling's 13 is
/// round_mode to some, and ceil_mode, of the opposite sense, to others.
constexpr auto kMessages = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"", "name:text 3=input:text input_dim force_backward state debug_info input_shape:shape"},
    {"layer",
     "name:text type:text bottom:text top:text loss_weight:floats param 8=include exclude:include "
     "saved_phase propagate_down 100=transform_param:opaque loss_param:opaque 103=argmax_param concat_param "
     "106=convolution_param 108=dropout_param dummy_data_param eltwise_param exp_param "
     "117=inner_product_param lrn_param memory_data_param mvn_param pooling_param power_param relu_param "
     "sigmoid_param softmax_param slice_param tanh_param:sigmoid_param threshold_param 131=prelu_param "
     "spp_param reshape_param log_param:exp_param flatten_param reduction_param embed_param tile_param "
     "batch_norm_param elu_param bias_param:scale_param scale_param input_param crop_param "
     "parameter_param:input_param recurrent_param swish_param clip_param 202=permute_param prior_box_param "
     "detection_output_param 206=norm_param"},
    {"layers",
     "layer:opaque bottom:text top:text name:text type 7=blobs_lr:floats weight_decay:floats concat_param "
     "convolution_param 12=dropout_param 17=inner_product_param lrn_param pooling_param 21=power_param "
     "memory_data_param argmax_param eltwise_param threshold_param dummy_data_param 30=relu_param "
     "slice_param include exclude:include mvn_param loss_weight:floats transform_param:opaque "
     "tanh_param:sigmoid_param sigmoid_param softmax_param 41=exp_param loss_param:opaque 1001=param:text "
     "blob_share_mode"},
    {"opaque", ""},
    {"shape", "dim"},
    {"state", "phase level stage:text"},
    {"include", "phase min_level max_level stage:text not_stage:text"},
    {"param", "name:text share_mode lr_mult decay_mult"},
    {"filler", "type:text value min max mean std sparse variance_norm"},
    {"argmax_param", "out_max_val top_k axis"},
    {"batch_norm_param", "use_global_stats moving_average_fraction eps"},
    {"clip_param", "min max"},
    {"concat_param", "concat_dim axis"},
    {"convolution_param",
     "num_output bias_term pad kernel_size group stride weight_filler:filler bias_filler:filler pad_h pad_w "
     "kernel_h kernel_w stride_h stride_w engine axis force_nd_im2col dilation"},
    {"crop_param", "axis offset"},
    {"detection_output_param",
     "num_classes share_location background_label_id nms_param save_output_param:opaque code_type keep_top_k "
     "variance_encoded_in_target confidence_threshold"},
    {"dropout_param", "dropout_ratio"},
    {"dummy_data_param", "data_filler:filler num channels height width shape"},
    {"eltwise_param", "operation coeff:floats stable_prod_grad"},
    {"elu_param", "alpha"},
    {"embed_param", "num_output input_dim bias_term weight_filler:filler bias_filler:filler"},
    {"exp_param", "base scale shift"},
    {"flatten_param", "axis end_axis"},
    {"inner_product_param", "num_output bias_term weight_filler:filler bias_filler:filler axis transpose"},
    {"input_param", "shape"},
    {"lrn_param", "local_size alpha beta norm_region k engine"},
    {"memory_data_param", "batch_size channels height width"},
    {"mvn_param", "normalize_variance across_channels eps"},
    {"nms_param", "nms_threshold top_k eta"},
    {"norm_param", "across_spatial scale_filler:filler channel_shared eps"},
    {"permute_param", "order"},
    {"pooling_param",
     "pool kernel_size stride pad kernel_h kernel_w stride_h stride_w pad_h pad_w engine global_pooling"},
    {"power_param", "power scale shift"},
    {"prelu_param", "filler channel_shared"},
    {"prior_box_param",
     "min_size:floats max_size:floats aspect_ratio:floats flip clip variance:floats img_size img_h img_w "
     "step step_h step_w offset"},
    {"recurrent_param", "num_output weight_filler:filler bias_filler:filler debug_info expose_hidden"},
    {"reduction_param", "operation axis coeff"},
    {"relu_param", "negative_slope engine"},
    {"reshape_param", "shape axis num_axes"},
    {"scale_param", "axis num_axes filler bias_term bias_filler:filler"},
    {"sigmoid_param", "engine"},
    {"slice_param", "slice_dim slice_point axis"},
    {"softmax_param", "engine axis"},
    {"spp_param", "pyramid_height pool 6=engine"},
    {"swish_param", "beta"},
    {"threshold_param", "threshold"},
    {"tile_param", "axis tiles"},
});

struct Entry {
  std::string name;
  std::string kind;
};
using Schema = std::map<std::uint32_t, Entry>;

Schema parse_schema(std::string_view list) {
  Schema schema;
  std::istringstream words{std::string(list)};
  std::uint32_t number = 1;
  for (std::string word; words >> word; ++number) {
    if (const std::size_t equals = word.find('='); equals != std::string::npos) {
      number = std::stoul(word);
      word.erase(0, equals + 1);
    }
    const std::size_t colon = word.find(':');
    schema[number] = {word.substr(0, colon), colon == std::string::npos ? word : word.substr(colon + 1)};
  }
  return schema;
}

const Schema* find_schema(std::string_view kind) {
  static const auto schemas = [] {
    std::map<std::string_view, Schema> table;
    for (const auto& [name, list] : kMessages) table[name] = parse_schema(list);
    return table;
  }();
  const auto found = schemas.find(kind);
  return found != schemas.end() ? &found->second : nullptr;
}

/// No message holds its own kind, so the recursion is shallow.
void decode(protobuf::Message& message, const Schema& schema, prototxt::Field& block) {
  using Wire = protozero::pbf_wire_type;
  const auto entry = schema.find(message.tag());
  if (entry == schema.end() || message.wire_type() == Wire::fixed64) {
    block.fields.push_back({fmt::format("#{}", message.tag())});
    message.skip();
    return;
  }
  const std::string& name = entry->second.name;
  const std::string& kind = entry->second.kind;
  const auto add = [&](const auto& value) { block.fields.push_back({name, 0, fmt::to_string(value)}); };
  if (message.wire_type() == Wire::varint) {
    add(message.get_int64());
  } else if (message.wire_type() == Wire::fixed32) {
    add(message.get_float());
  } else if (kind == "text") {
    add(message.get_string());
  } else if (kind == "floats") {
    for (const float value : message.get_packed_float()) add(value);
  } else if (const Schema* inner = find_schema(kind)) {
    prototxt::Field field{name};
    for (protobuf::Message fields = message.get_message(); fields.next();) decode(fields, *inner, field);
    block.fields.push_back(std::move(field));
  } else {
    for (const std::int64_t value : message.get_packed_int64()) add(value);
  }
}

/// The old enum of layer types, indexed by number.
constexpr auto kOldTypes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"NONE", ""},
    {"ACCURACY", "Accuracy"},
    {"BNLL", "BNLL"},
    {"CONCAT", "Concat"},
    {"CONVOLUTION", "Convolution"},
    {"DATA", "Data"},
    {"DROPOUT", "Dropout"},
    {"EUCLIDEAN_LOSS", "EuclideanLoss"},
    {"FLATTEN", "Flatten"},
    {"HDF5_DATA", "HDF5Data"},
    {"HDF5_OUTPUT", "HDF5Output"},
    {"IM2COL", "Im2col"},
    {"IMAGE_DATA", "ImageData"},
    {"INFOGAIN_LOSS", "InfogainLoss"},
    {"INNER_PRODUCT", "InnerProduct"},
    {"LRN", "LRN"},
    {"MULTINOMIAL_LOGISTIC_LOSS", "MultinomialLogisticLoss"},
    {"POOLING", "Pooling"},
    {"RELU", "ReLU"},
    {"SIGMOID", "Sigmoid"},
    {"SOFTMAX", "Softmax"},
    {"SOFTMAX_LOSS", "SoftmaxWithLoss"},
    {"SPLIT", "Split"},
    {"TANH", "TanH"},
    {"WINDOW_DATA", "WindowData"},
    {"ELTWISE", "Eltwise"},
    {"POWER", "Power"},
    {"SIGMOID_CROSS_ENTROPY_LOSS", "SigmoidCrossEntropyLoss"},
    {"HINGE_LOSS", "HingeLoss"},
    {"MEMORY_DATA", "MemoryData"},
    {"ARGMAX", "ArgMax"},
    {"THRESHOLD", "Threshold"},
    {"DUMMY_DATA", "DummyData"},
    {"SLICE", "Slice"},
    {"MVN", "MVN"},
    {"ABSVAL", "AbsVal"},
    {"SILENCE", "Silence"},
    {"CONTRASTIVE_LOSS", "ContrastiveLoss"},
    {"EXP", "Exp"},
    {"DECONVOLUTION", "Deconvolution"},
});

}  // namespace

void decode_field(protobuf::Message& message, prototxt::Field& block) {
  decode(message, *find_schema(block.name), block);
}

std::string_view modern_type(std::string_view type) {
  for (int number = 0; const auto& [old, modern] : kOldTypes) {
    if (type == old || type == std::to_string(number++)) return modern;
  }
  return type;
}

}  // namespace plait::formats::caffe
