"""What the coordinator and the sites must agree on: questions, sums, masks and members."""
