"""What pruning and quantization share: samples, running parts of graphs, and judging a result."""
