"""Training on several machines, as the ranks of an MPI job. See docs/distributed.md."""
