"""Closed-form posteriors, their solvers and the evidence. Nothing here imports PyMC."""
