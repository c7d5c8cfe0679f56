from collections.abc import Sequence

from plait import _checks, _core


def compile_codelets(
    sources: Sequence[_checks.Path], output: _checks.Path, *, flags: Sequence[str] = (), checked: bool = False
) -> None:
    """Compiles the classes in `sources` into one file that `Graph.add_codelets` loads with no compiler.

    A class template needs an explicit instantiation for each use. The options are those of `add_codelets`.
    """
    files = [_checks.path(source, "compile_codelets") for source in _checks.items(sources, "sources")]
    _core.compile_codelets(files, _checks.path(output, "compile_codelets"), codelet_options(flags, checked))


def codelet_options(flags: Sequence[str], checked: bool) -> tuple[tuple[str, ...], bool]:
    arguments = tuple(_checks.text(flag, "a flag") for flag in _checks.items(flags, "flags"))
    return arguments, _checks.flag(checked, "checked")
