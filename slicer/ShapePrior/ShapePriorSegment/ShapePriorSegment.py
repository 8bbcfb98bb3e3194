#!/usr/bin/env python-real

from napari_shapeprior.slicer.modules import segment

if __name__ == "__main__":
    segment()
