import pytest

from napari_fewshot import FewshotError
from napari_fewshot.methods import METHODS
from napari_fewshot.methods.cps.settings import CpsSettings


def test_auto_is_the_paper_on_cuda_and_light_elsewhere():
    on_cuda, on_cpu = (CpsSettings().with_preset(on_cuda=each) for each in (True, False))
    assert (on_cuda.preset, on_cuda.dino, on_cuda.dino_size) == (
        "paper",
        "facebook/dinov2-large",
        518,
    )
    assert (on_cuda.sam, on_cuda.sam_size) == ("facebook/sam-vit-huge", 1024)
    assert (on_cpu.preset, on_cpu.dino) == ("light", "facebook/dinov2-small")


def test_an_option_beats_the_preset_even_when_it_equals_the_default():
    settings = CpsSettings.checked({"preset": "paper", "dino_size": 448}).with_preset(on_cuda=False)
    assert (settings.dino, settings.dino_size) == ("facebook/dinov2-large", 448)


@pytest.mark.parametrize("given", ["4,8", "4, 8", [4, 8]])
def test_densities_may_be_text(given):
    assert CpsSettings.checked({"densities": given}).densities == (4, 8)


@pytest.mark.parametrize(
    "options", [{"dino_size": 100}, {"device": "gpu"}, {"densities": "0"}, {"typo": 1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(FewshotError, match=next(iter(options))):
        CpsSettings.checked(options)


@pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))
def test_every_setting_has_help(method):
    assert all(field.description for field in method.settings.model_fields.values())
