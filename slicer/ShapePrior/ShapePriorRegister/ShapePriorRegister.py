#!/usr/bin/env python-real

from napari_shapeprior.slicer.modules import register

if __name__ == "__main__":
    register()
