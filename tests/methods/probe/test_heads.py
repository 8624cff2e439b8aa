import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from napari_fewshot.methods.probe import patch_head
from napari_fewshot.methods.probe.patch_head import calibrate, fit_patch_head


def two_clusters(count, seed):
    is_class = (torch.arange(count) % 4 == 0).float()
    noise = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    tokens = normalize(0.2 * noise + torch.eye(8)[is_class.long()], dim=1)
    return tokens, torch.stack([is_class, 1 - is_class])[None]


def test_the_linear_head_is_the_weighted_ridge():
    tokens, soft_labels = two_clusters(40, 0)
    targets = soft_labels[0, 0] - soft_labels[0, 1]
    weights = torch.where(targets > 0, 1 / 10, 1 / 30).sqrt()
    weighted = tokens.T * weights / weights.mean()
    penalties = torch.diag(1 / torch.tensor([0.8] * 6 + [1.6] * 2))
    expected = torch.linalg.solve(weighted @ tokens + penalties, weighted @ targets)
    assert_close(
        fit_patch_head([tokens], soft_labels, torch.Generator()).linear_weights[:, 0], expected
    )


def test_unknown_patches_are_left_out():
    tokens, soft_labels = two_clusters(40, 0)
    soft_labels[..., 20:] = 0
    head, expected = (
        fit_patch_head([tokens[:end]], soft_labels[..., :end], torch.Generator())
        for end in (40, 20)
    )
    assert_close(head, expected)


def test_many_references_are_sampled_with_their_labels(monkeypatch):
    monkeypatch.setattr(patch_head, "_MAX_PATCHES", 30)
    tokens, soft_labels = zip(*(two_clusters(42, seed) for seed in range(5)), strict=True)
    head = fit_patch_head(tokens, torch.cat(soft_labels, 2), torch.Generator().manual_seed(0))
    unseen, truth = two_clusters(40, 9)
    assert len(head.support) == 30
    assert torch.equal(head.score(unseen)[0] > 0, truth[0, 0] > 0)


def test_calibration_follows_shrunken_scores_but_invents_nothing():
    is_object, ripple = torch.arange(1024) < 100, 0.05 * torch.arange(1024).sin()
    assert torch.equal(calibrate(torch.where(is_object, -0.1, -0.9) + ripple) > 0, is_object)
    assert torch.equal(calibrate(torch.where(is_object, 1.0, 0.1) + ripple) > 0, is_object)
    assert (calibrate(ripple - 0.9) < 0).all()
    assert (calibrate(ripple + 0.9) > 0).all()
