"""A user's script that calls on the whole Python interface. It runs in a copy of `data`."""

import contextlib
import copy
import io
import math
import pickle
import queue
import warnings

import numpy as np
import onnx

import plait
from plait import bp, report, sparse

HOST = {"device": "cpu", "threads": 1, "max_memory": 1 << 30}
X = np.float32([[1, 2, 3]])


def same(got, expected):
    np.testing.assert_allclose(got, expected, atol=1e-5)


def package():
    assert plait.__version__.count(".") == 2
    assert {"cpu", "reference", "model"} <= {device.name for device in plait.devices()}
    assert all(device.description for device in plait.missing_devices())
    assert not isinstance(plait.matmul(X, X.T), plait.DeviceArray)
    for device, kind in (("cuda:999", plait.MachineError), ("abacus", plait.InputError)):
        try:
            plait.matmul(X, X.T, device=device)
        except plait.Error as error:
            device = type(error)
        assert device is kind
    same(plait.matmul(X, X.T, math="strict", threads=1), [[14]])


def networks():
    model: plait.Model = plait.load("double.onnx", math="fast", **HOST)
    assert [(port.name, port.shape, port.dtype) for port in model.inputs] == [("x", ("batch", 3), np.float32)]
    same(model.run({"x": X})[model.outputs[0].name], 2 * X)
    state: plait.StatefulModel = model.stateful(carry={"y": "x"})
    state.run({"x": X})
    state.run({})
    same(state.state()["x"], 4 * X)
    state.reset()
    graph, program = plait.Graph(), plait.Program()
    caffe = plait.load("double.prototxt", "double.caffemodel")
    graph.output("y", caffe.append(graph, program, {"x": graph.constant(X)})["y"])
    same(plait.Engine(graph, program).evaluate()["y"], 2 * X)

    session = plait.InferenceSession(
        "double.onnx", None, providers=["CPUExecutionProvider"], math="fast", **HOST
    )
    assert [(arg.name, arg.type, arg.shape) for arg in session.get_inputs()] == [
        ("x", "tensor(float)", ["batch", 3])
    ]
    same(session.run([session.get_outputs()[0].name], {"x": X}), [2 * X])
    assert session.get_overridable_initializers() == []

    session = plait.InferenceSession(
        "double.onnx", enable_fallback=False, disabled_optimizers=[], read_config_from_model=False
    )
    session.enable_fallback()
    session.disable_fallback()
    session.set_providers(["CPUExecutionProvider"])
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert not session.get_session_options().enable_profiling
    assert (session.get_profiling_start_time_ns(), session.end_profiling()) == (0, "")
    value = plait.onnxruntime.OrtValue.ortvalue_from_numpy(X)
    same(session.run_with_ort_values(None, {"x": value})[0].numpy(), 2 * X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    same(binding.copy_outputs_to_cpu(), [2 * X])
    replies = queue.Queue()
    session.run_async(None, {"x": X}, lambda outputs, data, error: replies.put(outputs), None)
    same(replies.get(), [2 * X])
    assert session.get_providers()
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("plait", "doubling", 3)
    assert (meta.domain, meta.description, meta.graph_description, meta.custom_metadata_map) == (
        "",
        "",
        "",
        {},
    )

    backend, proto = plait.onnx_backend, onnx.load("double.onnx")
    assert backend.supports_device("CPU")
    assert backend.is_compatible(proto)
    prepared: backend.Prepared = backend.prepare(proto)
    for outputs in (
        prepared.run([X]),
        backend.run_model(proto, X),
        backend.run_node(proto.graph.node[0], [X, X]),
    ):
        same(outputs, [2 * X])


def views_and_ops():
    graph, p = plait.Graph(), plait.Program()
    values = np.float32([[1, 4], [3, 2]])
    m: plait.Tensor = graph.constant(values, name="m")
    assert (m.dtype, m.shape, m.rank, m.size, len(m), len(list(m))) == (np.float32, (2, 2), 2, 4, 2, 2)
    x, line, small = p.sub(m[0], 2.5), m.reshape((1, 1, 4)), p.less(m[0], 4)
    window = {"strides": [2], "dilations": [1], "pad_before": [1], "pad_after": [1]}
    cases = [
        (m[None, ..., ::-1], values[None, ..., ::-1]),
        (plait.concat([m.T, m.transpose(0, 1), m.permute((1, 0))], axis=1), np.tile(values.T, 3)),
        (m.flip(0).flatten().broadcast_to((1, 4)), [[3, 2, 1, 4]]),
        (p.neg(x), [1.5, -1.5]),
        (p.abs(x), [1.5, 1.5]),
        (p.sqrt(m), np.sqrt(values)),
        (p.exp(m), np.exp(values)),
        (p.log(m), np.log(values)),
        (p.sin(m), np.sin(values)),
        (p.cos(m), np.cos(values)),
        (p.tanh(m), np.tanh(values)),
        (p.erf(x), [math.erf(-1.5), math.erf(1.5)]),
        (p.sigmoid(m), 1 / (1 + np.exp(-values))),
        (p.expm1(m), np.expm1(values)),
        (p.log1p(m), np.log1p(values)),
        (p.tan(m), np.tan(values)),
        (p.atan(m), np.atan(values)),
        (p.sinh(m), np.sinh(values)),
        (p.cosh(m), np.cosh(values)),
        (p.asinh(m), np.asinh(values)),
        (p.acosh(m), np.acosh(values)),
        (p.asin(p.div(m, 5)), np.asin(values / 5)),
        (p.acos(p.div(m, 5)), np.acos(values / 5)),
        (p.atanh(p.div(m, 5)), np.atanh(values / 5)),
        (p.atan2(m, -1), np.atan2(values, -1)),
        (p.erfc(x), [math.erfc(-1.5), math.erfc(1.5)]),
        (p.bitwise_xor(p.bitwise_or(p.bitwise_and(p.cast(m[1], np.uint8), 1), 4), 6), [3, 2]),
        (p.shift_right(p.shift_left(p.cast(m[1], np.uint8), 7), 6), [2, 0]),
        (p.relu(x), [0, 1.5]),
        (p.floor(x), [-2, 1]),
        (p.ceil(x), [-1, 2]),
        (p.round(x), [-2, 2]),
        (p.div(p.mul(p.add(m, 1), m), 2), (values + 1) * values / 2),
        (p.rem(p.pow(m, 2), 5), [[1, 1], [4, 4]]),
        (p.minimum(p.maximum(m, 2), 3), [[2, 3], [3, 2]]),
        (p.clamp(m, 2, 3), [[2, 3], [3, 2]]),
        (p.logical_and(small, p.less_equal(m[0], 4)), [True, False]),
        (p.logical_or(p.logical_not(small), p.equal(m[0], 0)), [False, True]),
        (p.where(small, 7, x), [7, 1.5]),
        (p.cast(x, np.int8), [-1, 1]),
        *(
            (p.reduce(name, m, [0], keep_dims=True), [getattr(values, name)(0)])
            for name in ("sum", "mean", "min", "max")
        ),
        (p.reduce("product", m), 24),
        (p.argmax(m, 0), [1, 0]),
        (p.argmin(m, 0, keep_dims=True), [[0, 1]]),
        (p.softmax(x, axis=-1), 1 / (1 + np.exp([3, -3]))),
        (p.gather(m, graph.constant(np.int64([-1])), axis=1), [[4], [2]]),
        (p.matmul(m, m), values @ values),
        (p.cumsum(m, 0), values.cumsum(0)),
        (p.cumprod(m, axis=1), values.cumprod(1)),
        (p.sort(m), np.sort(values)),
        (p.argsort(m, 0, descending=True), [[1, 0], [0, 1]]),
        *zip(p.top_k(m, 1, axis=-1, largest=True), ([[4], [3]], [[1], [0]]), strict=True),
        ((front := p.head(m.flatten(), 0, graph.arange(3)[2])).pad_to_capacity(9), [1, 4, 9, 9]),
        (front.length_of(front.open_axes[0]), 2),
        (p.fft(m), [[4, 6], [-2, 2]]),
        (p.ifft(m, axis=0), [[2, 3], [-1, 1]]),
        (p.rfft(m[0]), [[5, 0], [-3, 0]]),
        (p.irfft(m, length=2), [2, -1]),
        (p.scatter(m, graph.arange(1), 10, axis=1, reduction="sum"), [[11, 4], [13, 2]]),
        (p.take_along_axis(m, graph.arange(1, -1, -1)[:, None], 1), [[4], [3]]),
        (p.put_along_axis(m, graph.arange(2)[:, None], 0, 1, reduction=None), [[0, 4], [3, 0]]),
        (p.pad(m, 1, mode="constant", constant_values=7), np.pad(values, 1, constant_values=7)),
        (p.conv_transpose(m[None, :1], m[None, 1:], output_padding=[1], groups=1, **window), [[[2, 12, 8]]]),
        (p.conv(line, m[0].reshape((1, 1, 2)), groups=1, **window), [[[4, 16, 2]]]),
        (p.max_pool(line, [2], **window), [[[1, 4, 2]]]),
        (p.average_pool(line, [2], **window), [[[1, 3.5, 2]]]),
    ]
    for number, (tensor, _) in enumerate(cases):
        graph.output(str(number), tensor)
    for got, (_, expected) in zip(plait.Engine(graph, p).evaluate().values(), cases, strict=True):
        same(got, expected)


def statements_and_engines():
    graph, condition, program = plait.Graph(), plait.Program(), plait.Program()
    x = graph.variable(np.int32, 1, name="x")
    graph.host_read("x", x)
    graph.host_write("x", x)
    graph.output("y", x)

    def adding(amount):
        step = plait.Program()
        step.copy(step.add(x, amount), x)
        return step

    is_small = condition.less(x, 10)
    program.receive("in", x)
    program.append(adding(1))  # 2
    program.repeat(3, adding(2))  # 8
    program.repeat_while(condition, is_small, adding(7))  # 15
    program.repeat_until(condition, is_small, adding(-4))  # 7
    program.if_else(is_small, adding(100), adding(200))  # 107
    program.switch_on(x, {107: adding(1000)}, adding(-1000))  # 1107
    program.send(x, "out")
    program.print("x", x)

    programs = [copy.copy(program), adding(graph.input("step", np.int32, 1))]
    engine = plait.Engine(graph, programs, math="strict", skip_passes=[], **HOST)
    assert [(port.name, port.shape, port.dtype) for port in engine.inputs] == [("step", (1,), np.int32)]
    assert engine.describe()
    y, sent = np.int32([0]), []
    engine.bind_input("step", np.int32([5]))
    engine.bind_output(engine.outputs[0].name, y)
    engine.connect("in", np.int32([1]))
    engine.connect("out", sent.append)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        engine.run()
    assert (sent, y, printed.getvalue()) == ([1107], 1107, "x: [1107]\n")
    engine.write("x", np.int32([20]))
    step = engine.profile(program=1)[0]
    assert (bool(step.kernel), step.label, step.runs) == (True, "", 1)
    assert min(step.start, step.seconds, step.flops, step.bytes) >= 0
    assert engine.read("x") == 25
    assert engine.clone().evaluate({"step": y}, program=1)["y"] == 25


def vertices_on_tiles():
    assert (plait.TileMachine.mk1().tiles, plait.TileMachine.mk2().tiles) == (1216, 1472)
    machine = plait.TileMachine(
        tiles=2, bytes_per_tile=8, clock_hz=1e9, workers=6, exchange_bytes_per_cycle=4, sync_cycles=10
    )
    graph, program = plait.Graph(machine), plait.Program()
    plait.compile_codelets(["pick.cpp"], "pick.codelets", flags=["-DPOSITION=2"], checked=True)
    graph.add_codelets("pick.codelets", flags=[], checked=False)
    source = "struct Put : plait::Vertex { plait::Output<double> y; double k; void compute() { y = k; } };"
    graph.add_codelet_source(source, flags=["-O0"], checked=True)
    y = graph.variable(np.float64, 2, "y")
    graph.output("y", y)
    graph.map_linearly(y, least_per_tile=1, grain=1)
    graph.set_tile(y[1], 1)
    assert graph.tile_mapping(y) == [[range(1)], [range(1, 2)]]
    vertices: plait.ComputeSet = graph.compute_set(name="both")
    put: plait.VertexRef = vertices.add("Put")
    put.connect("y", y[0])
    put.set("k", 9)
    for tile, vertex in enumerate(
        [put, vertices.add("Pick", x=graph.constant(np.float64([4, 5, 6])), y=y[1])]
    ):
        vertex.set_tile(tile)
        vertex.set_cycles(5)
    program.execute(vertices)
    engine = plait.Engine(graph, program, device="model")
    same(engine.evaluate()["y"], [9, 6])

    profile = engine.tile_profile()
    assert profile.machine == graph.machine == machine
    assert len(profile.tile_bytes) == len(profile.tile_cycles) == 2
    assert "Memory Usage" in profile.summary
    assert "<html" in profile.html
    (step,) = (step for step in profile.steps if step.label == "both" and step.kernel and step.runs == 1)
    assert 30 <= step.compute_cycles + step.exchange_cycles + step.sync_cycles <= profile.cycles
    assert any(part.tile == 0 and part.variable and part.bytes > 0 for part in profile.overflows)


def matrices():
    pattern = sparse.SparsityPattern(2, 2)
    for row, column in ((0, 0), (0, 1), (1, 1)):
        pattern.add(row, column)
    pattern.compress()
    a = sparse.Matrix(pattern, dtype=np.float64, **HOST)
    a.set_values([1, 1, 1])
    a.set(0, 1, 2)
    a.add(1, 1, 3)
    a *= 2
    a /= 2
    a.write("written.mtx")
    dense = np.array([[1.0, 2], [0, 4]])
    for twin in (
        sparse.Matrix("written.mtx"),
        sparse.Matrix.from_csr(*a.to_csr(), a.shape, dtype=a.dtype, **HOST),
        sparse.Matrix.from_triplets([1, 0, 0], [1, 1, 0], [4, 2, 1], (2, 2), dtype=np.float32, **HOST),
        pickle.loads(pickle.dumps(copy.copy(a))),
    ):
        same(twin.to_scipy().toarray(), dense)
    assert (a.m(), a.n(), a.n_nonzero_elements(), a.nnz, a.get(0, 1)) == (2, 2, 3, 3, 2)
    assert a.nbytes > 0
    assert a.describe()
    same([a.l1_norm(), a.linfty_norm(), a.frobenius_norm() ** 2], [6, 4, 21])
    same([a @ dense, a.matmat(dense), a.dot(dense), dense @ a], [dense @ dense] * 4)
    same([a.T @ [1, 10], a.rmatvec([1, 10]), a.matvec([1, 10])], [[1, 42], [1, 42], [21, 40]])
    same(a.rmatmat(dense), dense.T @ dense)

    x, y = sparse.Vector([1, 10], dtype=np.float64, device="cpu"), np.zeros(2)
    a.vmult(y, x)
    a.Tvmult_add(y, x)
    same(y, [22, 82])
    a.Tvmult(y, x)
    a.vmult_add(y, [1, 0])
    same([*y, a.matrix_norm_square(x), a.matrix_scalar_product([3, 4], x)], [2, 42, 421, 223])
    same(a.residual(x, x, [24, 44]), 5)
    same(x.read(), [3, 4])
    x.write([5, 6])
    assert (list(np.asarray(x)), x.shape, x.dtype) == ([5, 6], (2,), np.float64)


def solvers():
    a, b, reports = sparse.Matrix("a.mtx"), np.array([6.0, 7]), []
    how = {"method": "cg", "precond": "jacobi", "rtol": 1e-10, "max_iter": 9, "restart": 5}
    solver = sparse.Solver(a, **how, **HOST)
    solution: sparse.Solution = solver.solve(b, x0=[0, 0], progress=lambda *report: reports.append(report))
    same([*solution.x, solution.residual, *reports[0]], [1, 2, 0, 0, 1])
    attempt: sparse.Attempt = solution.attempts[0]
    assert (attempt.method, attempt.precond, attempt.status) == ("cg", "jacobi", "converged")
    assert (attempt.iterations, len(attempt.history), attempt.note) == (2, 3, "")
    same(solver.solve(b, transpose=True).x, [1, 2])
    solver.update([8, 2, 2, 6], precond="rebuild")
    same(solver.solve(b).x, [0.5, 1])
    same(sparse.solve(a, b, x0=b, **how, **HOST).x, [1, 2])
    inverse = sparse.Preconditioner(a, "amg", coordinates=[[0, 1]], near_null_space=None)
    same([*inverse.matvec(b), *(a @ a - 2 * a.T).diagonal()], [1, 2, 9, 4])
    same(sparse.solve(a, b, precond=inverse, atol=1e-12).x, [1, 2])
    same(sparse.solve([[1, -1], [-1, 1]], [3, 1], null_space=[1, 1]).x, [0.5, -0.5])
    with warnings.catch_warnings(record=True) as caught:
        assert sparse.solve(a, b, method="cg", precond="none", max_iter=1).status == "max_iter"
    assert caught[0].category is plait.ConvergenceWarning

    like_scipy = {"rtol": 1e-10, "atol": 0, "maxiter": 9, "M": None, "callback": None}
    gmres = sparse.gmres(a, b, restart=5, callback_type=None, **like_scipy)
    for x, info in (sparse.cg(a, b, **like_scipy), sparse.bicgstab(a, b, **like_scipy), gmres):
        same([*x, info], [1, 2, 0])

    factors: sparse.Factors = sparse.splu(
        a, permc_spec=None, diag_pivot_thresh=None, relax=None, panel_size=None, options=None
    )
    same([*factors.solve(b, trans="T"), *factors.shape], [1, 2, 2, 2])
    same([*sparse.spsolve(a, b, permc_spec=None, use_umfpack=True), *sparse.factorized(a)(b)], [1, 2, 1, 2])

    graph, program = plait.Graph(), plait.Program()
    rhs, values = graph.constant(b), graph.constant(np.array([8.0, 2, 2, 6]))
    tensors: sparse.SolutionTensors = sparse.append_solve(
        graph, program, a, rhs, x0=rhs, values=values, history_stream="history", **how
    )
    times, turned = (sparse.as_operator(graph, program, a, transposed=flag) for flag in (False, True))
    lsqr = sparse.append_solve(graph, program, times, rhs, method="lsqr", transposed=turned, is_complex=False)
    for number, tensor in enumerate(
        [tensors.status, tensors.iterations, tensors.residual, tensors.x, lsqr.x]
    ):
        graph.output(str(number), tensor)
    engine, history = plait.Engine(graph, program), np.zeros(2)
    engine.connect("history", history)
    same(np.hstack([*engine.evaluate().values(), history]), [0, 2, 0, 0.5, 1, 1, 2, 2, 0])
    assert sparse.STATUSES[:4] == ("converged", "max_iter", "breakdown", "singular")


def factor_graphs():
    factors = bp.FactorGraph()
    pair = factors.add_variables(2, 2)
    factors.add_tables(pair, np.zeros((2, 2)), scale="logs")
    factors.add_clauses(pair, negated=[False, False])
    factors.add_nands(pair)
    factors.add_parity_checks(pair, odd=True)
    factors.add_potts(pair, 1)
    factors.add_truncated_linear(pair, 5, 2)
    assert factors.add_variable("coin", ["heads", "tails"]) == 2
    assert (factors.variable_count, factors.factor_count, factors.edge_count) == (3, 6, 12)
    assert (factors.shape, factors.variables[2], factors.states[2]) == ((3, 2), "coin", ["heads", "tails"])
    same(bp.Solver(factors, task="pr", method="brute").run().log10_z, math.log10(4 * math.exp(-3)))

    rain = bp.read("rain.bif")
    cost: bp.ExactCost = rain.exact_cost(task="mar")
    assert (cost.width, cost.entries >= 4, cost.bytes > 0, cost.is_complete) == (1, True, True, True)
    settings = {"task": "mar", "method": "bp", "schedule": "parallel", "damping": 0.1, "dtype": "float64"}
    solver = bp.Solver(rain, tol=1e-9, max_iter=100, **settings, **HOST)
    result: bp.Result = solver.run(evidence={"grass": "wet"}, unaries=np.zeros((2, 2)), warm=False)
    assert (solver.method, result.status, result.iterations > 0) == ("bp", "converged", True)
    same(result.marginals, [[1 / 3, 2 / 3], [0, 1]])
    same(solver.run([{}, {"grass": [0, 1]}]).marginals[:, 0], [[0.8, 0.2], [1 / 3, 2 / 3]])
    wet = rain.copy()
    wet.observe(wet.read_evidence("wet.evid"))
    likeliest = bp.Solver(wet, task="map", method="exact").run()
    same([*likeliest.assignment, 10**likeliest.log10_score], [1, 1, 0.16])
    same(10 ** bp.Solver(wet, task="map", method="trws", gap=1e-3).run().log10_bound, 0.16)

    graph, program = plait.Graph(), plait.Program()
    unaries, warm = graph.variable(np.float64, (2, 2)), graph.variable(bool, ())
    for name, tensor in bp.append(graph, program, rain, unaries, warm, iterations=40, **settings).items():
        graph.output(name, tensor)
    results = plait.Engine(graph, program).evaluate()
    assert (bp.STATUSES[results["status"]], results["iterations"]) == ("done", 40)
    same(results["marginals"], [[0.8, 0.2], [0.76, 0.24]])


def array_programs():
    halve = plait.jit(lambda x: plait.iterate(lambda y: y / 2, x, 2), device="reference", threads=1)
    same(halve(X), X / 4)
    assert halve.compile(X).outputs[0].shape == X.shape
    assert halve.profile(X)


def reports():
    model = plait.load("double.onnx", device="reference")
    engine = model.compile({"x": X})
    engine.bind_input("x", model.read_input("x", "x.mtx"))
    engine.bind_output("y", y := np.empty_like(X))
    steps = engine.profile()
    same(y, [[2, 6, 4]])
    assert engine.output_shape("y") == (1, 3)
    pixel = plait.load("flat.prototxt").read_input(
        "picture", "pixel.ppm", scale=2, mean=[0, 1, 2], std=4, bgr=True, shape=(1, 3, 1, 1)
    )
    same(pixel.ravel(), [15, 9.75, 4.5])

    peaks: report.Peaks = report.measure_peaks(device="reference", threads=1)
    assert min(peaks.flops_per_second, peaks.bytes_per_second) > 0
    assert "GFLOP/s" in report.to_table(steps, peaks)
    assert "traceEvents" in report.to_chrome_trace(steps)
    assert "<h1>Mine</h1>" in report.to_html(steps, peaks, title="Mine")
    rain = bp.read("rain.bif")
    bp.write_uai("rain.MAR", rain, bp.Solver(rain).run())


def learning():
    graph = bp.read("rain.bif")
    solver = bp.Solver(graph, factor_marginals=True)
    same(solver.run().factor_marginals[1], [[0.72, 0.08], [0.04, 0.16]])
    same(solver.query(["rain"], {"grass": "wet"}), [1 / 3, 2 / 3])
    graph.fit("days.csv", prior=0, tol=1e-6, max_iter=9)
    same(graph.table("rain"), [0.75, 0.25])
    assert graph.scope(1) == [0, 1]
    graph.set_table(0, [0, 1])
    bp.write_bif("fitted.bif", graph)
    solver.update(bp.read("fitted.bif"))
    same(solver.run(graph.sample(2, seed=0)[["grass"]])["rain"]["yes"], [1, 1])


def decoding():
    decoder = bp.Decoder("hamming.qc", rule="min_sum", max_iter=5, osd=True, osd_order=2, scale=0.8)
    assert decoder.shape == (3, 7)
    same(np.bincount(decoder.nonzero()[0]), [4, 4, 4])
    decoded: bp.Decoded = decoder.decode(np.ones(7), syndrome=[[1, 0, 0], [0, 0, 0]])
    same(decoded.bits, [[1, 0, 0, 0, 0, 0, 0], [0] * 7])
    assert decoded.satisfied.all()
    assert decoded.iterations[1] == 1
    assert decoded.posteriors is None

    graph, program = plait.Graph(), plait.Program()
    soft = bp.Decoder(np.ones((1, 2)), "sum_product", posteriors=True)
    graph.output("sums", soft.append(program, graph.input("llr", np.float32, 2))["posteriors"])
    same(plait.Engine(graph, program).evaluate({"llr": np.float32([3, -1])})["sums"], [[2, 2]])


package()
networks()
views_and_ops()
statements_and_engines()
vertices_on_tiles()
matrices()
solvers()
factor_graphs()
learning()
decoding()
array_programs()
reports()
