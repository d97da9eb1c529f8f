"""What both routes share: spaces, measurements, gauges, kernels and priors."""
