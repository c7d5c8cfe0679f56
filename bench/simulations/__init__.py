"""The systems of the `simulations` suite, and the process that times one solver on one of them."""
