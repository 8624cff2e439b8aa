"""MPA: Multi-view Progressive Adaptation.

Equation, section and table numbers are those of the MPA paper.
"""

from napari_fewshot.methods.method import Method
from napari_fewshot.methods.mpa.settings import MpaSettings

METHOD = Method("MPA: adapt a network", MpaSettings, f"{__name__}.model:MpaModel")
