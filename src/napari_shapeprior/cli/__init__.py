"""The shapeprior command."""
