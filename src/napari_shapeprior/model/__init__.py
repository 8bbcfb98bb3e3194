"""What both methods share: images in physical space, transforms, mixtures, scores and errors."""
