name: napari-shapeprior
display_name: Shape prior
categories: [Segmentation, Image Processing, Transformations]
contributions:
  commands:
    - id: napari-shapeprior.segment
      title: Segment with shape prior
      python_name: napari_shapeprior.plugin.segment_widget:SegmentWidget
    - id: napari-shapeprior.learn
      title: Learn shape prior
      python_name: napari_shapeprior.plugin.learn_widget:LearnWidget
    - id: napari-shapeprior.register
      title: Register
      python_name: napari_shapeprior.plugin.register_widget:RegisterWidget
    - id: napari-shapeprior.apply
      title: Apply transform
      python_name: napari_shapeprior.plugin.apply_widget:ApplyWidget
    - id: napari-shapeprior.read
      title: Open a scan with its geometry
      python_name: napari_shapeprior.plugin.reader:get_reader
    - id: napari-shapeprior.structure_2d
      title: Occluded structure (2D)
      python_name: napari_shapeprior.plugin.sample_layers:structure_2d
    - id: napari-shapeprior.structure_3d
      title: Occluded structure (3D)
      python_name: napari_shapeprior.plugin.sample_layers:structure_3d
    - id: napari-shapeprior.pair
      title: Pair to register
      python_name: napari_shapeprior.plugin.sample_layers:pair
  widgets:
    - command: napari-shapeprior.segment
      display_name: Segment with shape prior
    - command: napari-shapeprior.learn
      display_name: Learn shape prior
    - command: napari-shapeprior.register
      display_name: Register
    - command: napari-shapeprior.apply
      display_name: Apply transform
  menus:
    napari/layers/segment:
      - command: napari-shapeprior.segment
      - command: napari-shapeprior.learn
    napari/layers/register:
      - command: napari-shapeprior.register
      - command: napari-shapeprior.apply
  readers:
    - command: napari-shapeprior.read
      filename_patterns: ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd"]
  sample_data:
    - command: napari-shapeprior.structure_2d
      key: structure_2d
      display_name: Occluded structure (2D)
    - command: napari-shapeprior.structure_3d
      key: structure_3d
      display_name: Occluded structure (3D)
    - command: napari-shapeprior.pair
      key: pair
      display_name: Pair to register
