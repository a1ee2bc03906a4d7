"""Skip-gram's solver, with its blocks, its noise and its checks."""
