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
    - id: napari-shapeprior.annotate
      title: Annotate
      python_name: napari_shapeprior.plugin.annotate_widget:AnnotateWidget
    - id: napari-shapeprior.study
      title: Study
      python_name: napari_shapeprior.plugin.study_widget:StudyWidget
    - id: napari-shapeprior.measure
      title: Measure
      python_name: napari_shapeprior.plugin.measure_widget:MeasureWidget
    - id: napari-shapeprior.register
      title: Register
      python_name: napari_shapeprior.plugin.register_widget:RegisterWidget
    - id: napari-shapeprior.apply
      title: Apply transform
      python_name: napari_shapeprior.plugin.apply_widget:ApplyWidget
    - id: napari-shapeprior.read
      title: Open a scan with its geometry
      python_name: napari_shapeprior.plugin.reader:get_reader
    - id: napari-shapeprior.write
      title: Save with its geometry
      python_name: napari_shapeprior.plugin.writer:write_layers
    - id: napari-shapeprior.grains
      title: Grains
      python_name: napari_shapeprior.plugin.sample_layers:many_grains
    - id: napari-shapeprior.movie
      title: Movie
      python_name: napari_shapeprior.plugin.sample_layers:short_movie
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
    - command: napari-shapeprior.annotate
      display_name: Annotate
    - command: napari-shapeprior.study
      display_name: Study
    - command: napari-shapeprior.segment
      display_name: Segment with shape prior
    - command: napari-shapeprior.learn
      display_name: Learn shape prior
    - command: napari-shapeprior.measure
      display_name: Measure
    - command: napari-shapeprior.register
      display_name: Register
    - command: napari-shapeprior.apply
      display_name: Apply transform
  menus:
    napari/layers/segment:
      - command: napari-shapeprior.annotate
      - command: napari-shapeprior.study
      - command: napari-shapeprior.segment
      - command: napari-shapeprior.learn
      - command: napari-shapeprior.measure
    napari/layers/register:
      - command: napari-shapeprior.register
      - command: napari-shapeprior.apply
  readers:
    - command: napari-shapeprior.read
      accepts_directories: true
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.ome.tif", "*.ome.tiff", "*.mrk.json"]
  writers:
    # Each takes several kinds of layer, which ranks it after napari's own for a name without an ending.
    - command: napari-shapeprior.write
      display_name: Scan with its geometry
      layer_types: ["image?", "labels?"]
      filename_extensions: [".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".ome.tif", ".ome.zarr"]
    - command: napari-shapeprior.write
      display_name: Landmarks or a surface
      layer_types: ["points?", "surface?"]
      filename_extensions: [".mrk.json", ".stl", ".ply"]
  sample_data:
    - command: napari-shapeprior.grains
      key: grains
      display_name: Grains
    - command: napari-shapeprior.movie
      key: movie
      display_name: Movie
    - command: napari-shapeprior.structure_2d
      key: structure_2d
      display_name: Occluded structure (2D)
    - command: napari-shapeprior.structure_3d
      key: structure_3d
      display_name: Occluded structure (3D)
    - command: napari-shapeprior.pair
      key: pair
      display_name: Pair to register
