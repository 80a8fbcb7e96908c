"""The readers of a graph: a NumPy evaluator, and LLVM code for the CPU."""
