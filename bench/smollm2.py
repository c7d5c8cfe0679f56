"""SmolLM2-135M as ONNX files. The hub's own is optimum's export, and the others are made from its weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.export_transformers import FOLDER
from bench.harness import Array
from bench.transformer_models import download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def model_path(form: str) -> Path:
    """The form is `optimum`, `genai` or `4bit`."""
    if form == "optimum":
        return download(REPOSITORY, "onnx/model.onnx")
    folder = FOLDER / f"smollm2-{form}"
    if not folder.exists():
        model = _as_genai_builds_it()
        if form == "4bit":
            from bench.narrow_models import in_four_bits  # which imports the quantiser

            model = in_four_bits(model, accuracy_level=4)
        draft = folder.with_suffix(".partial")
        draft.mkdir(parents=True, exist_ok=True)
        onnx.save(model, draft / "model.onnx", save_as_external_data=True, location="model.onnx.data")
        draft.rename(folder)
    return folder / "model.onnx"


def _weights() -> dict[str, Array]:
    import ml_dtypes  # noqa: F401, which teaches NumPy the file's bfloat16
    from safetensors.numpy import load_file

    found = load_file(download(REPOSITORY, "model.safetensors"))
    return {name.removeprefix("model.").removesuffix(".weight"): each for name, each in found.items()}


class _Nodes:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Array, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(value.astype(dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op: str, *inputs: str | Array, outputs: tuple[str, ...] = (), **attributes: Any) -> str:  # noqa: ANN401
        """Returns the name of its first output."""
        name = f"{op}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, outputs or [name], name, **attributes))
        return str(self.nodes[-1].output[0])


def _as_genai_builds_it() -> onnx.ModelProto:
    """With the fused operators that onnxruntime-genai's builder, which needs PyTorch, chooses for a CPU."""
    config, weights, net = json.loads(download(REPOSITORY, "config.json").read_text()), _weights(), _Nodes()
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    width, epsilon = config["hidden_size"] // heads, config["rms_norm_eps"]
    speeds = config["rope_theta"] ** -(np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(config["max_position_embeddings"]), speeds)
    rotation = net.constant(np.cos(angles)), net.constant(np.sin(angles))

    one, index = (net.constant(np.ones(shape), np.int64) for shape in (1, ()))
    last = net.add("Sub", net.add("ReduceSum", "attention_mask", one), one)
    total = net.add("Gather", net.add("Shape", "attention_mask"), index)
    lengths = [net.add("Cast", each, to=TensorProto.INT32) for each in (last, total)]

    def project(x: str, *names: str) -> str:
        return net.add("MatMul", x, np.concatenate([weights[name] for name in names]).T)

    def add_and_normalise(x: str, change: str, scale: str) -> tuple[str, str]:
        inputs, outputs = (x, change, weights[scale]), (scale, "", "", f"{scale}.sum")
        op = "SkipSimplifiedLayerNormalization"
        return outputs[-1], net.add(op, *inputs, outputs=outputs, domain="com.microsoft", epsilon=epsilon)

    x = net.add("Gather", weights["embed_tokens"], "input_ids")
    normal = net.add("SimplifiedLayerNormalization", x, weights["layers.0.input_layernorm"], epsilon=epsilon)
    layers, caches = config["num_hidden_layers"], []
    for i in range(layers):
        own = [f"{i}.key", f"{i}.value"]
        caches += own
        attended = net.add(
            "GroupQueryAttention",
            *(project(normal, *(f"layers.{i}.self_attn.{part}_proj" for part in "qkv")), "", ""),
            *(f"past_key_values.{cache}" for cache in own),
            *lengths,
            *rotation,
            outputs=(f"attended.{i}", *(f"present.{cache}" for cache in own)),
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=groups,
            do_rotary=1,
        )
        change = project(attended, f"layers.{i}.self_attn.o_proj")
        x, normal = add_and_normalise(x, change, f"layers.{i}.post_attention_layernorm")
        gate, up = (project(normal, f"layers.{i}.mlp.{part}_proj") for part in ("gate", "up"))
        hidden = net.add("Mul", net.add("Mul", gate, net.add("Sigmoid", gate)), up)
        scale = f"layers.{i + 1}.input_layernorm" if i + 1 < layers else "norm"
        x, normal = add_and_normalise(x, project(hidden, f"layers.{i}.mlp.down_proj"), scale)
    net.add("MatMul", normal, weights["embed_tokens"].T, outputs=("logits",))

    def ports(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        shape = "batch", groups, length, width
        return [
            helper.make_tensor_value_info(f"{prefix}.{each}", TensorProto.FLOAT, shape) for each in caches
        ]

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
        for name, length in [("input_ids", "new"), ("attention_mask", "total")]
    ]
    logits = helper.make_tensor_value_info(
        "logits", TensorProto.FLOAT, ["batch", "new", config["vocab_size"]]
    )
    inputs, outputs = [*inputs, *ports("past_key_values", "past")], [logits, *ports("present", "total")]
    graph = helper.make_graph(net.nodes, "smollm2", inputs, outputs, net.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
