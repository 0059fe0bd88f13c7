"""A whole federation in the tests' own process, in simulated time."""
