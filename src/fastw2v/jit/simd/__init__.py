"""The only LLVM code: intrinsics that kernels call as ordinary functions."""
