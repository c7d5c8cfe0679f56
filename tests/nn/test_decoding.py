"""Generating text, through plain `run` and with a state, beside ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from decoder_models import DEPTH, POSITIONS, SHARED_HEADS, STYLES, WIDTH, WORDS, decoder
from onnx_models import Net, from_text, ints, load, node, noise

import plait


@pytest.fixture(params=STYLES)
def proto(request):
    return decoder(request.param)


class Conversation:
    """Makes the inputs of each step. Unless `run` has a state, it also hands the caches back."""

    def __init__(self, proto, run, batch=1, has_state=False):
        self.names = [port.name for port in proto.graph.input]
        self.run, self.has_state, self.length = run, has_state, 0
        nothing = np.zeros((batch, SHARED_HEADS, 0, DEPTH), np.float32)
        self.past = {name: nothing for name in self.names if name.startswith("past")}

    def say(self, ids):
        batch, count = ids.shape
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones((batch, self.length + count), np.int64),
            "encoder_hidden_states": noise(batch, 37, WIDTH),
        }
        if not self.has_state:
            inputs |= self.past | {"use_cache_branch": np.array([self.length > 0])}
        outputs = self.run({name: value for name, value in inputs.items() if name in self.names})
        for name in [] if self.has_state else self.past:
            if (present := outputs[name.replace("past_key_values", "present")]).size:
                self.past[name] = present
        self.length += count
        return outputs["logits"]


def with_onnx_runtime(proto, batch=1):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    names = [port.name for port in session.get_outputs()]
    return Conversation(proto, lambda inputs: dict(zip(names, session.run(None, inputs), strict=True)), batch)


def both_ways(proto, model, batch=1):
    return [Conversation(proto, model.run, batch), Conversation(proto, model.stateful().run, batch, True)]


def words(batch, count):
    return np.random.default_rng(count).integers(WORDS, size=(batch, count))


def assert_follow(expected, conversations, counts, batch=1):
    for count in counts:
        logits = expected.say(words(batch, count))
        answers = [each.say(words(batch, count)) for each in conversations]
        np.testing.assert_allclose(answers[0], logits, atol=2e-4)
        np.testing.assert_array_equal(answers[0], answers[-1])


@pytest.mark.parametrize("way", [0, 1], ids=["plain", "stateful"])
def test_a_thousand_greedy_tokens(proto, way, tmp_path):
    ours = both_ways(proto, load(proto, tmp_path))[way]
    expected, ids = with_onnx_runtime(proto), words(1, 9)
    for _ in range(1000):
        logits, wanted = ours.say(ids), expected.say(ids)
        np.testing.assert_allclose(logits, wanted, atol=2e-4)
        ids = wanted[:, -1:].argmax(-1)


@pytest.mark.parametrize(("device", "threads"), [("cpu", 1), ("cpu", 3), ("reference", 1), ("model", 1)])
def test_prompts_of_any_length_follow_each_other(proto, device, threads, tmp_path):
    model = load(proto, tmp_path, device=device, threads=threads)
    counts = [1, 1, 1, 5, 1, 119, 1, 1, 70, 1, 400, 2, 1] if device == "cpu" else [3, 1, 1, 2, 1, 1]
    assert_follow(with_onnx_runtime(proto), both_ways(proto, model), counts)


def test_on_a_gpu(gpu, tmp_path):
    proto = decoder("optimum")
    assert_follow(
        with_onnx_runtime(proto), both_ways(proto, load(proto, tmp_path, device=gpu))[1:], [3, 1, 1, 1]
    )


def test_a_batch(proto, tmp_path):
    model = load(proto, tmp_path)
    assert_follow(with_onnx_runtime(proto, 3), both_ways(proto, model, 3), [4] + [1] * 30, 3)


def test_the_bits_do_not_depend_on_earlier_lengths_or_on_threads(proto, tmp_path):
    def logits(model, counts):
        conversation = Conversation(proto, model.run)
        return [conversation.say(words(1, count)) for count in counts]

    used = load(proto, tmp_path, threads=3)
    logits(used, [600, 1, 90])
    for fresh, later in zip(
        logits(load(proto, tmp_path, threads=1), [70, 1, 9]), logits(used, [70, 1, 9]), strict=True
    ):
        np.testing.assert_array_equal(fresh, later)


def test_a_state_is_unharmed_by_what_it_refuses(proto, tmp_path):
    state = load(proto, tmp_path).stateful()
    ours, expected = Conversation(proto, state.run, has_state=True), with_onnx_runtime(proto)
    assert_follow(expected, [ours], [POSITIONS - 2])
    before = state.state()
    with pytest.raises(plait.InputError, match=f"after {POSITIONS - 2} positions in the state, .* limit"):
        ours.say(words(1, 3))
    with pytest.raises(plait.InputError, match=r"a batch of 1, but the input \S+ has one of 2; reset"):
        ours.say(words(2, 1))
    with pytest.raises(plait.InputError, match=f"index {WORDS} is out of range"):
        ours.say(np.array([[WORDS]]))
    for name, value in state.state().items():
        np.testing.assert_array_equal(value, before[name])
    assert_follow(expected, [ours], [1, 1])
    with pytest.raises(plait.InputError, match=f"after {POSITIONS} positions"):
        ours.say(words(1, 1))

    state.reset()
    assert state.state() == {}
    assert_follow(with_onnx_runtime(proto, 2), [Conversation(proto, state.run, 2, True)], [3, 1], 2)


def test_a_saved_state_can_be_taken_up_again(tmp_path):
    proto = decoder("optimum")
    model = load(proto, tmp_path)
    first, second = model.stateful(), model.stateful()
    assert [port.name for port in first.inputs + first.outputs] == ["input_ids", "attention_mask", "logits"]
    Conversation(proto, first.run, has_state=True).say(words(1, 6))
    inputs = {"input_ids": words(1, 1), "attention_mask": np.ones((1, 7), np.int64)}
    resumed = second.run(inputs | first.state())["logits"]
    np.testing.assert_array_equal(resumed, first.run(inputs)["logits"])


def recurrence(extra=()):
    """a, b = b, a + x, and a sliding window of the last three x."""
    nodes = [
        node("Add", ["a", "x"], ["next_b"]),
        node("Identity", ["b"], ["next_a"]),
        node("Concat", ["window", "x"], ["longer"], axis=1),
        node("Slice", ["longer", "from", "to", "axis"], ["next_window"]),
        node("ReduceSum", ["longer", "axis"], ["total"]),
        node("Add", ["total", "a"], ["y"]),
        *extra,
    ]
    x = noise(2, 1)
    outputs = ("y", "next_a", "next_b", "next_window", *(each.output[0] for each in extra))
    shapes = {"x": [None, 1], "a": [None, 1], "b": [None, 1], "window": [None, "kept"]}
    constants = {"from": [-3], "to": [99], "axis": [1]}
    return Net(nodes, {"x": x, "a": x, "b": x, "window": x}, constants, outputs, shapes=shapes)


@pytest.mark.parametrize("extra", [[], [node("Unique", ["x"], ["kinds"])]], ids=["one plan", "several"])
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_carry_serves_any_recurrent_state(extra, device, tmp_path):
    model = recurrence(extra).load(tmp_path, device=device)
    state = model.stateful({f"next_{name}": name for name in ("a", "b", "window")})
    a = b = np.zeros((2, 1), np.float32)
    history = np.arange(16, dtype=np.float32).reshape(2, 8)
    for step in range(8):
        x = history[:, step : step + 1]
        expected = history[:, max(step - 3, 0) : step + 1].sum(1, keepdims=True) + a
        np.testing.assert_array_equal(state.run({"x": x})["y"], expected)
        a, b = b, a + x


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        (None, "no output is named present.*say in `carry`"),
        ({"z": "a"}, 'no output named "z"'),
        ({"y": "z"}, 'no input named "z"'),
        ({"y": "a", "next_a": "a"}, 'two outputs are carried to the input "a"'),
        ([("y", "a")], "carry"),
    ],
)
def test_a_bad_carry_is_refused(carry, message, tmp_path):
    with pytest.raises(plait.InputError, match=message):
        recurrence().load(tmp_path).stateful(carry)


def test_a_state_names_a_missing_input(tmp_path):
    state = recurrence().load(tmp_path).stateful({"next_a": "a"})
    with pytest.raises(plait.InputError, match=r'the input "b", .* is missing'):
        state.run({"x": noise(2, 1), "window": noise(2, 1)})


@pytest.mark.parametrize("shape", ["1,3", "1,n"])
@pytest.mark.parametrize("update", ["Add (p, x)", "ScatterElements <axis=1> (p, order, x)"])
def test_a_step_that_fails_after_its_update_changes_nothing(shape, update, tmp_path):
    text = f"""g (float[{shape}] x, int64[1] i, float[{shape}] p) => (y, q) {{
        q = {update}
        y = Gather <axis=1> (q, i)
    }}"""
    state = load(from_text(text, order=np.array([[2, 0, 1]])), tmp_path).stateful({"q": "p"})
    state.run({"x": noise(1, 3), "i": ints(0), "p": np.ones((1, 3), np.float32)})
    before = state.state()["p"]
    with pytest.raises(plait.InputError, match="index 99"):
        state.run({"x": 5 * noise(1, 3), "i": ints(99)})
    np.testing.assert_array_equal(state.state()["p"], before)


def test_a_state_cannot_outgrow_its_declared_shape(tmp_path):
    proto = from_text("g (float[1] x, float[4] p) => (y, q) { q = Concat <axis=0> (p, x)  y = Neg (p) }")
    with pytest.raises(plait.InputError, match=r"float32 \[5\], cannot be carried"):
        load(proto, tmp_path).stateful({"q": "p"}).run({"x": noise(1)})
