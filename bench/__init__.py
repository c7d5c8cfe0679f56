"""Plait beside its peers. Run it with `./x bench`."""
