"""Small language models, written as the exporters write them."""

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto, helper, numpy_helper

HEADS, SHARED_HEADS, DEPTH, WORDS, LAYERS = 4, 2, 16, 50, 2
WIDTH = HEADS * DEPTH
POSITIONS = 1100
STYLES = ["optimum", "merged", "group query"]


@dataclass
class Writer:
    """`w.MatMul(a, b)` adds a node. Arguments that are not names become constants."""

    nodes: list = field(default_factory=list)
    constants: list = field(default_factory=list)
    prefix: str = "v"

    def __post_init__(self):
        self.rng = np.random.default_rng(0)

    def constant(self, value):
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"{self.prefix}c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return (self.rng.standard_normal(shape) / np.sqrt(shape[0] if shape[0] <= WIDTH else 1)).astype(
            np.float32
        )

    def __getattr__(self, op):
        def add(*inputs, outputs=None, **attributes):
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            outputs = outputs or [f"{self.prefix}{len(self.nodes)}"]
            self.nodes.append(helper.make_node(op, names, outputs, **attributes))
            return outputs[0]

        return add

    def extent(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def shape(self, *extents):
        return self.Concat(*(self.Unsqueeze(n, [0]) if isinstance(n, str) else [n] for n in extents), axis=0)

    def heads(self, x, count):
        projected = self.MatMul(x, self.weights(WIDTH, count * DEPTH))
        return self.Transpose(self.Reshape(projected, [0, 0, -1, DEPTH]), perm=[0, 2, 1, 3])

    def repeat_heads(self, x):
        batch, length = self.extent(x, 0), self.extent(x, 2)
        copies = self.shape(batch, SHARED_HEADS, HEADS // SHARED_HEADS, length, DEPTH)
        return self.Reshape(
            self.Expand(self.Unsqueeze(x, [2]), copies), self.shape(batch, HEADS, length, DEPTH)
        )

    def attend(self, x, keys, values, bias=None):
        keys = self.Transpose(self.repeat_heads(keys), perm=[0, 1, 3, 2])
        scores = self.MatMul(self.Mul(self.heads(x, HEADS), 0.5), self.Mul(keys, 0.5))
        mixed = self.MatMul(
            self.Softmax(self.Add(scores, bias) if bias else scores), self.repeat_heads(values)
        )
        return self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def feed_forward(self, x, mixed):
        return self.Add(x, self.Tanh(self.MatMul(mixed, self.weights(WIDTH, WIDTH))))


def caches(kind, part=""):
    return [[f"{kind}.{layer}.{part}{name}" for name in ("key", "value")] for layer in range(LAYERS)]


def plain_layers(w, has_past=True, part="", has_source=False):
    """Returns the logits, and the caches."""
    past = w.extent(caches("past_key_values", part)[0][0], 2) if has_past else w.constant(0)
    total = w.Add(past, w.extent("input_ids", 1))
    table = w.Slice(w.weights(POSITIONS, WIDTH), w.shape(past), w.shape(total), [0])
    x = w.Add(w.Gather(w.weights(WORDS, WIDTH), "input_ids"), table)
    is_earlier = w.LessOrEqual(w.Range(0, total, 1), w.Unsqueeze(w.Range(past, total, 1), [1]))
    is_present = w.Unsqueeze(w.Cast("attention_mask", to=TensorProto.BOOL), [1, 2])
    bias = w.Where(w.And(is_earlier, is_present), 0.0, float(np.finfo(np.float32).min))
    outputs = []
    for own, source in zip(
        caches("past_key_values", part), caches("past_key_values", "encoder."), strict=True
    ):
        fresh = [w.heads(x, SHARED_HEADS) for _ in own]
        present = [w.Concat(*pair, axis=2) for pair in zip(own, fresh, strict=True)] if has_past else fresh
        x = w.feed_forward(x, w.attend(x, *present, bias))
        outputs += present
        if has_source:
            projected = [w.heads("encoder_hidden_states", SHARED_HEADS) for _ in source]
            x = w.feed_forward(x, w.attend(x, *(source if has_past else projected)))
            nothing = np.zeros((0, SHARED_HEADS, 1, DEPTH), np.float32)
            outputs += [w.Identity(nothing) for _ in source] if has_past else projected
    return [w.MatMul(x, w.weights(WIDTH, WORDS)), *outputs]


def group_query_layers(w):
    lasts = w.Cast(w.Sub(w.ReduceSum("attention_mask", [1], keepdims=0), 1), to=TensorProto.INT32)
    total = w.Cast(w.extent("attention_mask", 1), to=TensorProto.INT32)
    angles = np.outer(np.arange(POSITIONS), 100.0 ** -np.linspace(0, 1, DEPTH // 2)).astype(np.float32)
    tables = w.constant(np.cos(angles)), w.constant(np.sin(angles))
    x = w.Gather(w.weights(WORDS, WIDTH), "input_ids")
    outputs = []
    for layer, past in enumerate(caches("past_key_values")):
        packed = w.MatMul(x, w.weights(WIDTH, WIDTH + 2 * SHARED_HEADS * DEPTH))
        results = [f"{name}{layer}" for name in ("mixed", "keys", "values")]
        attributes = {"num_heads": HEADS, "kv_num_heads": SHARED_HEADS, "do_rotary": 1}
        inputs = packed, "", "", *past, lasts, total, *tables
        w.GroupQueryAttention(*inputs, outputs=results, domain="com.microsoft", **attributes)
        x = w.feed_forward(x, results[0])
        outputs += results[1:]
    return [w.MatMul(x, w.weights(WIDTH, WORDS)), *outputs]


def decoder(style):
    def declare(name, dtype, *shape):
        return helper.make_tensor_value_info(name, dtype, shape)

    def as_graph(w, results, inputs=()):
        for result, name in zip(results, names, strict=True):
            w.Identity(result, outputs=[name if inputs else w.prefix + name])
        outputs = [helper.make_empty_tensor_value_info(name if inputs else w.prefix + name) for name in names]
        return helper.make_graph(w.nodes, w.prefix, inputs, outputs, w.constants)

    parts = {"decoder.": "past", "encoder.": "source"} if style == "merged" else {"": "past"}
    kept = [
        (name, axis) for i in range(LAYERS) for part, axis in parts.items() for name in caches("", part)[i]
    ]
    names = ["logits", *(f"present{name}" for name, _ in kept)]
    inputs = [
        declare("input_ids", TensorProto.INT64, "batch", "length"),
        declare("attention_mask", TensorProto.INT64, "batch", "past + length"),
        *(
            declare(f"past_key_values{n}", TensorProto.FLOAT, "batch", SHARED_HEADS, a, DEPTH)
            for n, a in kept
        ),
    ]
    w = Writer()
    if style == "merged":
        inputs.append(declare("encoder_hidden_states", TensorProto.FLOAT, "batch", "frames", WIDTH))
        inputs.append(declare("use_cache_branch", TensorProto.BOOL, 1))
        branches = {}
        for name in ("then_branch", "else_branch"):
            inner = Writer(prefix=name)
            branches[name] = as_graph(inner, plain_layers(inner, name == "then_branch", "decoder.", True))
        results = [f"chosen{i}" for i in range(len(names))]
        w.If("use_cache_branch", outputs=results, **branches)
    else:
        results = plain_layers(w) if style == "optimum" else group_query_layers(w)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(as_graph(w, results, inputs), opset_imports=opsets, ir_version=10)
