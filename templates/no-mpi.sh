#!/bin/sh
# Stands in for the programs of the mpich wheel, which would not match a user's own MPI.
echo "${0##*/}: your solver's own MPI is not on the PATH; add it to cluster.solvers.modules" >&2
exit 127
