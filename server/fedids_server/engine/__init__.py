"""What stages are built from: generators of queries, an optimiser over summed gradients, and the export of networks."""
