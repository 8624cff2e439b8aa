import numpy as np
import pytest
import torch
from support import QUICK_BY_METHOD, iou, scene, textures
from torch.overrides import TorchFunctionMode

from napari_fewshot import FewshotError, fit
from napari_fewshot.features import device
from napari_fewshot.features.cache import embeddings
from napari_fewshot.features.dino import Dino
from napari_fewshot.methods import METHODS

CPU = torch.device("cpu")

every_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_absent_cuda_is_explained():
    with pytest.raises(FewshotError, match="CUDA was asked for"):
        fit([scene(0)], device="cuda")


@pytest.mark.parametrize(("has_mps", "expected"), [(True, "MPS"), (False, "CPU")])
def test_auto_prefers_mps_to_the_cpu(monkeypatch, has_mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert device.choose_device("auto").description == expected


def test_the_batch_shrinks_until_it_fits():
    def double(batch):
        sizes.append(len(batch))
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return [2 * number for number in batch]

    sizes = []
    assert list(device.in_batches(double, [1, 2, 3, 4, 5], 4)) == [2, 4, 6, 8, 10]
    assert sizes == [4, 2, 2, 1]


def picture(method, seed):
    """Make a picture that the method is sure of. CPS is not sure of textures."""
    return scene(seed) if method == "cps" else textures(seed)


def fit_on(method, **options):
    return fit([picture(method, 0)], method, **QUICK_BY_METHOD[method] | options)


def planes(method, count):
    return np.stack([picture(method, seed)[0] for seed in range(1, count + 1)])


@pytest.fixture
def use_cpu(monkeypatch):
    """Give a function that sets the CPU's precision and batch size, and forgets all embeddings."""
    # Otherwise the probe would choose its own precision.
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict, raising=False)

    def use(precision=torch.float32, batch_size=1):
        cpu = device.Device(CPU, "CPU", precision, batch_size)
        monkeypatch.setattr(device, "choose_device", lambda _: cpu)
        embeddings.clear()

    return use


@pytest.fixture
def dino_batches(monkeypatch):
    """Record the size and the precision of each batch that DINOv2 runs on."""
    batches = []
    patch_tokens = Dino._patch_tokens

    def record(self, pixels):
        is_reduced = torch.is_autocast_enabled("cpu")
        precision = torch.get_autocast_dtype("cpu") if is_reduced else torch.float32
        batches.append((len(pixels), precision))
        return patch_tokens(self, pixels)

    monkeypatch.setattr(Dino, "_patch_tokens", record)
    return batches


@every_method
def test_running_out_of_memory_is_explained_and_the_next_run_works(method, monkeypatch):
    def exhausted(*_):
        raise RuntimeError("MPS backend out of memory")

    segmenter = fit_on(method)
    image, truth = picture(method, 1)
    embeddings.clear()
    with monkeypatch.context() as patch:
        patch.setattr(Dino, "_patch_tokens", exhausted)
        with pytest.raises(FewshotError, match="ran out of memory"):
            fit_on(method)
        with pytest.raises(FewshotError, match="ran out of memory"):
            segmenter.predict(image)
    assert iou(segmenter.predict(image), truth) > 0.8


@every_method
def test_batches_give_the_masks_of_single_planes(method, use_cpu, dino_batches):
    stack = planes(method, 3)
    stack[1] = 0
    use_cpu()
    expected = fit_on(method).predict(stack)
    use_cpu(batch_size=4)
    found = fit_on(method).predict(stack)
    assert dino_batches[-1] == (2, torch.float32)  # The blank plane is not encoded.
    assert iou(found[0], picture(method, 1)[1]) > 0.8
    assert (found != expected).mean() < 1e-4


@every_method
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16], ids=str)
def test_reduced_precision_gives_nearly_the_same_mask(method, precision, use_cpu, dino_batches):
    image, _ = picture(method, 1)
    use_cpu()
    expected = fit_on(method).predict(image)
    use_cpu(precision)
    found = fit_on(method).predict(image)
    assert dino_batches[-1] == (1, precision)
    assert iou(found, expected) > 0.95


class ResultTypes(TorchFunctionMode):
    """Collect the number types of all the tensors that PyTorch returns."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.seen.add(result.dtype)
        return result


@every_method
def test_no_tensor_is_float64_which_mps_lacks(method, use_cpu):
    fit_on(method)  # The networks are built on the CPU, where float64 does no harm.
    use_cpu()
    with ResultTypes() as types:
        fit_on(method).predict(planes(method, 1))
    assert torch.float32 in types.seen
    assert torch.float64 not in types.seen


@every_method
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(method):
    stack = planes(method, 6)
    on_cuda = fit_on(method, device="cuda").predict(stack)
    embeddings.clear()
    assert iou(on_cuda, fit_on(method).predict(stack)) > 0.95
