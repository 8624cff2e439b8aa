"""CPS: Conditional Point Sparsification.

Equation and section numbers are those of the CPS paper.
"""

from napari_fewshot.methods.cps.settings import CpsSettings
from napari_fewshot.methods.method import Method

METHOD = Method(
    "CPS: match and prompt SAM", CpsSettings, f"{__name__}.model:CpsModel", has_points=True
)
