"""Method 1: a level set with a sparse composite shape prior."""
