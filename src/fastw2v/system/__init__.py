"""Operating system services: resource limits, signals, threads, processes and MPI ranks."""
