"""A file in The Well's layout, with each kind of field that its specification allows."""

import h5py
import numpy as np


def write_well(path, cooling):
    """Return the frames that it stands for, as (simulation, time, channel, x, y)."""
    random = np.random.default_rng(int(100 * cooling))
    density, depth, forcing, velocity, stress = (
        random.random(shape, np.float32)
        for shape in [(2, 5, 6, 4), (6, 4), (2, 5, 1, 4), (2, 5, 6, 4, 2), (2, 5, 6, 4, 2, 2)]
    )
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:

        def put(group, name, values, samples=True, times=True, along_x=True):
            group = file.require_group(group)
            group.attrs["field_names"] = [*group.attrs.get("field_names", []), name]
            flags = {"sample_varying": samples, "time_varying": times}
            group.create_dataset(name, data=values).attrs.update(flags, dim_varying=[along_x, True])

        file.attrs.update(n_spatial_dims=2, n_trajectories=2, cooling=cooling, gamma=1.4)
        file.attrs["simulation_parameters"] = ["cooling", "gamma"]
        file.create_group("dimensions").attrs["spatial_dims"] = ["x", "y"]
        file["dimensions/time"] = np.float32([2, 2.25, 2.5, 2.75, 3])
        for axis in "xy":
            file.create_group(f"boundary_conditions/{axis}").attrs["bc_type"] = "PERIODIC"
        put("scalars", "cooling", np.float32(cooling), samples=False, times=False)
        put("scalars", "mach", np.float32([1, 2]), times=False)
        put("scalars", "energy", np.ones((2, 5), np.float32))
        put("t0_fields", "density", density)
        put("t0_fields", "depth", depth, samples=False, times=False)
        put("t0_fields", "forcing", forcing, along_x=False)
        put("t1_fields", "velocity", velocity)
        put("t2_fields", "stress", stress)
    scalars = np.stack(np.broadcast_arrays(density, depth, forcing), -1)
    return np.moveaxis(
        np.concatenate([scalars, velocity, stress.reshape(2, 5, 6, 4, 4)], -1), -1, 2
    )
