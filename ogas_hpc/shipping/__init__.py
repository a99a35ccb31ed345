"""Getting predictions, and the surrogate itself, off the cluster."""
