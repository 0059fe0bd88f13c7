"""Federations on one machine. `fedids_sim.simulation.simulate` runs one."""
