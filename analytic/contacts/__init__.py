"""Contact probabilities in closed form, from Potts couplings and a mixture prior."""
