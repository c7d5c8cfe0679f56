"""Factor graphs: belief propagation and exact inference."""
