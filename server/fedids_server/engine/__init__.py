"""What stages are built from: generators of queries, and an optimiser over summed gradients."""
