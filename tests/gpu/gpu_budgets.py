"""What a kernel may take of an NVIDIA GPU, and the instructions that it must use."""

BUDGET = {
    "registers": 128,  # which leaves room for two groups on a compute unit
    "spilt_bytes": 0,
    "stack_bytes": 64,
    "shared_bytes": 32 << 10,
    "instructions": 8000,  # of PTX, which stand for the time that it takes to compile
}

WIDE_LOAD = {"ld.global.v4.f32", "ld.global.v4.u32", "ld.global.v2.f64", "ld.global.v2.u64"}
WIDE_STORE = {load.replace("ld.", "st.") for load in WIDE_LOAD}
SHUFFLE = {"shfl.sync.down.b32"}
# Some kernel has this name and these macros, and one instruction of each set.
WANTED = [
    ("elementwise", {"WIDTH": 2}, [WIDE_LOAD, WIDE_STORE]),
    ("elementwise", {"WIDTH": 4}, [{"ld.global.v4.f32"}, {"st.global.v4.f32"}]),
    ("elementwise", {"WIDTH": 16}, [WIDE_LOAD, WIDE_STORE]),
    ("reduce", {"WIDTH": 2}, [WIDE_LOAD, SHUFFLE]),
    ("reduce", {"WIDTH": 4}, [WIDE_LOAD, SHUFFLE]),
    ("softmax", {"TEAM": 32}, [SHUFFLE]),
    ("product", {"ROWS": 8, "COLUMNS": 8}, [WIDE_LOAD, {"ld.shared.v4.f32"}, WIDE_STORE]),
    ("product", {"ROWS": 8, "COLUMNS": 8, "CONVOLVES": 1}, [WIDE_LOAD, {"ld.shared.v4.f32"}, WIDE_STORE]),
    ("product", {"ROWS": 4, "DEPTH": 8}, [WIDE_LOAD, {"ld.shared.v2.f64"}, WIDE_STORE]),
    ("product_sweep", {}, [SHUFFLE]),
    ("long_rows", {}, [SHUFFLE]),
    ("send_wide_pairs", {"SHARE": 1}, [SHUFFLE]),
    ("send_wide_pairs", {"SHARE": 4}, [SHUFFLE]),
]


def budget_of(kernel):
    if kernel.name == "send_states" and "ARITY" in kernel.macros:
        # The stack holds the rare second try, in logarithms. A group of the widest tables runs alone.
        registers = 255 if kernel.macros["RESIDENT_GROUPS"] == 1 else BUDGET["registers"]
        return BUDGET | {"stack_bytes": 8 * kernel.macros["STATES"], "registers": registers}
    return BUDGET


def excesses(kernel):
    for report in kernel.reports:
        figures = report | {"instructions": sum(report["ptx"].values())}
        for figure, most in budget_of(kernel).items():
            if figures[figure] > most:
                yield f"{kernel.name} has {figures[figure]} {figure}, past {most}, with {kernel.macros}"


def missing_instructions(kernels):
    for name, macros, choices in WANTED:
        if not any(
            all(choice & report["ptx"].keys() for report in kernel.reports for choice in choices)
            for kernel in kernels
            if kernel.name == name and macros.items() <= kernel.macros.items()
        ):
            yield name, macros, choices
