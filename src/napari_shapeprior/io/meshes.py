"""Surfaces as STL or PLY, through trimesh: (x, y, z) in LPS millimetres, as 3D Slicer expects."""

from pathlib import Path

import trimesh

from ..annotation.measures import Surface
from ..model.grid import MILLIMETRES


def write_mesh(path: Path, surface: Surface) -> None:
    # Reversing the axes is a reflection, so the faces turn too.
    vertices, faces = surface.vertices[:, ::-1] * MILLIMETRES[surface.unit or "mm"], surface.faces[:, ::-1]
    trimesh.Trimesh(vertices, faces, process=False).export(path, file_type=path.suffix[1:].lower())
