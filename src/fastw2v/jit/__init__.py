"""How kernels are compiled and cached, and the vector operations that they share."""
