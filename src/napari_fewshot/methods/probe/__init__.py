"""The probe: heads solved in closed form, on frozen DINOv2 and on pixel features."""

from napari_fewshot.methods.method import Method
from napari_fewshot.methods.probe.settings import ProbeSettings

METHOD = Method(
    "Probe: fast, all-round", ProbeSettings, f"{__name__}.model:ProbeModel", is_quick=True
)
