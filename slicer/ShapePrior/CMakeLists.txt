cmake_minimum_required(VERSION 3.20)
project(ShapePrior)

set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The napari-shapeprior developers")
set(EXTENSION_DESCRIPTION "Segment from a few examples, and register volumes non-rigidly.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ShapePriorLearn)
add_subdirectory(ShapePriorSegment)
add_subdirectory(ShapePriorRegister)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
