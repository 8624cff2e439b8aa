"""The optimised code against the equations written out with loops, on small tensors."""

import pytest
import torch
from torch.nn.functional import cosine_similarity
from torch.nn.functional import cross_entropy as two_class_entropy
from torch.testing import assert_close

from napari_fewshot.methods.mpa.chains import LabelledFeatures, cross_entropy, dual_chain_loss
from napari_fewshot.methods.mpa.prototypes import Features, Prototypes, confident, predict_refined

SHAPE = (4, 5)


def images(count, seed):
    """Make (features, mask) pairs whose classes overlap, so that trips differ in confident sets."""
    random = torch.Generator().manual_seed(seed)
    masks = [torch.rand(20, generator=random) < 0.4 for _ in range(count)]
    noise = [torch.randn(20, 6, generator=random, dtype=torch.float64) for _ in masks]
    return [
        ((values + 1 + mask[:, None] * torch.eye(6)[0]).requires_grad_(), mask)
        for values, mask in zip(noise, masks, strict=True)
    ]


def as_labelled(pairs):
    return [
        LabelledFeatures(
            Features(f.view(*SHAPE, -1)), torch.stack([m, ~m]).view(2, *SHAPE).double()
        )
        for f, m in pairs
    ]


def mean(tensors):
    return sum(tensors) / len(tensors)


def logits(f, p, b):
    return 10 * torch.stack(
        [cosine_similarity(f, b.expand_as(f)), cosine_similarity(f, p.expand_as(f))], 1
    )


def sure(f, probability, threshold):
    return (
        f[probability > threshold]
        if (probability > threshold).any()
        else f[probability.topk(12).indices]
    )


def ssp(f, p, z):
    foreground, background = sure(f, z.softmax(1)[:, 1], 0.7), sure(f, z.softmax(1)[:, 0], 0.6)
    attended = [(2 * cosine_similarity(background, row[None])).softmax(0) @ background for row in f]
    return 0.5 * p + 0.5 * foreground.mean(0), 0.3 * background.mean(0) + 0.7 * torch.stack(
        attended
    )


def trip(p, b, view, supports):
    f, mask = view
    p1, b1 = ssp(f, p, logits(f, p, b))
    back = [ssp(s, p1, logits(s, p1, b1)) for s, _ in supports]
    losses = [
        two_class_entropy(logits(s, *new), m.long())
        for (s, m), new in zip(supports, back, strict=True)
    ]
    returned = mean([p2 for p2, _ in back]), mean([b2 for _, b2 in back])
    return two_class_entropy(logits(f, p1, b1), mask.long()), mean(losses), returned


def equation_9(supports, views, sequential):
    p, b = mean([f[m].mean(0) for f, m in supports]), mean([f[~m].mean(0) for f, m in supports])
    loss = 0.2 * mean([two_class_entropy(logits(f, p, b), m.long()) for f, m in supports])
    chained = p, b
    for number, view in enumerate(views):
        on_view, on_supports, _ = trip(p, b, view, supports)
        loss = loss + on_view + 0.4 * on_supports
        on_view, on_supports, chained = trip(*chained, view, supports)
        if number > 0 and sequential:
            loss = loss + 0.1 * (on_view + on_supports)
    return loss


@pytest.mark.parametrize("sequential", [True, False])
@pytest.mark.parametrize(("shots", "view_count"), [(1, 1), (1, 6), (3, 1), (3, 4)])
def test_the_loss_and_its_gradients_are_equation_9(shots, view_count, sequential):
    supports, views = images(shots, 0), images(view_count, 1)
    expected = equation_9(supports, views, sequential)
    found = dual_chain_loss(as_labelled(supports), as_labelled(views), sequential=sequential)
    assert_close(found, expected)
    inputs = [features for features, _ in supports + views]
    assert_close(torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs))


def test_without_the_reverse_predictions_only_the_base_and_the_view_count():
    [(support, mask)], [view] = images(1, 0), images(1, 1)
    p, b = support[mask].mean(0), support[~mask].mean(0)
    expected = (
        0.2 * two_class_entropy(logits(support, p, b), mask.long())
        + trip(p, b, view, [(support, mask)])[0]
    )
    assert_close(
        dual_chain_loss(as_labelled([(support, mask)]), as_labelled([view]), reverse=False),
        expected,
    )


@pytest.mark.parametrize("seed", range(4))
def test_refinement(seed):
    (support, mask), (f, _) = images(2, seed)
    p, b = support[mask].mean(0), support[~mask].mean(0)
    p1, b1 = ssp(f, p, logits(f, p, b))
    z1 = logits(f, p1, b1)
    p2, b2 = ssp(f, p, z1)
    refined = (
        0.7 * logits(f, 0.5 * p + 0.2 * p1 + 0.3 * p2, 0.5 * b + 0.2 * b1 + 0.3 * b2) + 0.3 * z1
    )
    assert_close(
        predict_refined(Features(f.view(*SHAPE, -1)), Prototypes(p, b)),
        refined[:, 1] - refined[:, 0],
    )


def test_an_empty_confident_set_becomes_the_twelve_most_probable():
    assert confident(torch.linspace(0, 0.5, 20), 0.7).tolist() == [False] * 8 + [True] * 12


def test_unknown_pixels_cost_nothing():
    image = LabelledFeatures(
        Features(torch.ones(1, 2, 3)), torch.tensor([[[1.0, 0.0]], [[0.0, 0.0]]])
    )
    assert cross_entropy(torch.tensor([0.0, 50.0]), image).item() == pytest.approx(0.693147)
