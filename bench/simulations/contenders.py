"""The solvers, and for each system those that a user who knows them would pick."""

from bench.simulations.trial import Contender

AUTO = Contender("Plait", "bench.ours", is_direct=False)
WITH_POINTS = Contender("Plait", "bench.ours", is_direct=False, options={"knows_points": True})
ON_RANKS = Contender("Plait", "bench.ours_on_ranks", is_direct=False)
DIRECT = Contender("Plait", "bench.ours", is_direct=True)


def _direct(name: str, module: str, **options: bool) -> Contender:
    return Contender(name, f"bench.peers.{module}", is_direct=True, options=options)


def _petsc(name: str, options: str) -> Contender:
    return Contender(name, "bench.peers.petsc", is_direct=False, options={"options": options})


def _boomer_amg(strong_threshold: float, prefix: str = "") -> str:
    """Aggressive coarsening and one-way sweeps, which are far quicker here than PETSc's defaults."""
    settings = [
        *("coarsen_type HMIS", "agg_nl 1", "interp_type ext+i", "P_max 4"),
        *("relax_type_down SOR/Jacobi", "relax_type_up backward-SOR/Jacobi", "no_CF"),
        f"strong_threshold {strong_threshold}",
    ]
    return f" -{prefix}pc_hypre_boomeramg_".join([f"-{prefix}pc_type hypre", *settings])


def _field_split(name: str, velocity: str) -> Contender:
    """Block triangular: a cycle for the velocities, and the diagonal of B diag(A)^-1 B' for the pressures."""
    settings = ["detect_saddle_point", "type schur", "schur_fact_type upper", "schur_precondition selfp"]
    blocks = "-fieldsplit_0_ksp_type preonly -fieldsplit_1_ksp_type preonly -fieldsplit_1_pc_type jacobi"
    split = " -pc_fieldsplit_".join(["-ksp_gmres_restart 100 -pc_type fieldsplit", *settings])
    return _petsc(name, f"{split} {blocks} {velocity}")


CHOLMOD = _direct("CHOLMOD", "cholmod")
UMFPACK = _direct("UMFPACK", "umfpack")
KLU = _direct("KLU", "klu")
# Minimum degree is the quicker to find, and nested dissection the quicker to factorise again.
PARDISO = _direct("Pardiso", "pardiso")
PARDISO_MD = _direct("Pardiso-MD", "pardiso", dissects=False)
BOOMER_2D, BOOMER_3D = (_petsc("BoomerAMG", _boomer_amg(threshold)) for threshold in (0.25, 0.5))
GAMG = _petsc("GAMG", "-pc_type gamg -mg_levels_pc_type jacobi -pc_gamg_coarse_eq_limit 1000")
ICC = _petsc("ICC", "-pc_type bjacobi -sub_pc_type icc")

FIELD_SPLITS = [
    _field_split("split+BoomerAMG", _boomer_amg(0.5, "fieldsplit_0_")),
    _field_split("split+GAMG", "-fieldsplit_0_pc_type gamg -fieldsplit_0_mg_levels_pc_type jacobi"),
]

_DIFFUSION_2D = [CHOLMOD, PARDISO, BOOMER_2D]
_DIFFUSION_3D = [CHOLMOD, BOOMER_3D, ICC]

PEERS = {
    "plate": [CHOLMOD, PARDISO],
    "stokes": [PARDISO, PARDISO_MD],
    "convection": [UMFPACK, PARDISO, PARDISO_MD],
    "helmholtz": [PARDISO, PARDISO_MD],
    "cantilever": [CHOLMOD, GAMG],
    "many-loads": [CHOLMOD, PARDISO],
    "circuit": [KLU, PARDISO],
    "zeroed-rows": [UMFPACK, PARDISO, BOOMER_2D],
    "p1-2d": _DIFFUSION_2D,
    "p2-2d": _DIFFUSION_2D,
    "p1-3d": _DIFFUSION_3D,
    "p2-3d": _DIFFUSION_3D,
    "jumps": _DIFFUSION_2D,
    "anisotropy": [CHOLMOD, PARDISO],
    "stretched": _DIFFUSION_2D,
    "neumann": [CHOLMOD, BOOMER_2D],
    "penalty": _DIFFUSION_2D,
    "si-capacitor": _DIFFUSION_2D,
    "si-piezo": [PARDISO, PARDISO_MD],
    "heat": [CHOLMOD],
}
