"""Method 2: registration with an adaptive Gaussian mixture on the residual."""
