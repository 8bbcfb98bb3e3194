#!/usr/bin/env python-real

from napari_shapeprior.slicer.modules import learn

if __name__ == "__main__":
    learn()
