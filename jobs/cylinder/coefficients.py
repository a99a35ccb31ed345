"""From forces to coefficients. Apart from the solver, so that the trainer needs no scikit-fem."""

MEAN_INFLOW = 0.2


def per_force(point):
    return 1 / (MEAN_INFLOW**2 * point["radius"])
