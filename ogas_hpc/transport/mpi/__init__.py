"""MPI, confined to child processes that can be killed and replaced. Only `child` imports it."""
