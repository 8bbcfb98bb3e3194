"""The jobs around a segmentation: starting from nothing, editing, slices, instances and measurements."""
