"""What 3D Slicer's modules run. Slicer passes files and values as its module descriptions ask, and reads the output."""
