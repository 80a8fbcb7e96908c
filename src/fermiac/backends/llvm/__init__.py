"""From a graph to LLVM IR in which each value is a vector, with one replica in each lane."""
