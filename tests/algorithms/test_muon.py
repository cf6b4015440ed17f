import pytest
import torch

from substrates_rl.algorithms.optim.muon import muon_step, orthogonalised


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_directions_are_kept_and_their_strengths_evened_out(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ orthogonalised(left * torch.logspace(-6, -4, 12) @ right) @ right.T
    torch.testing.assert_close(result, result.diag().diag(), atol=1e-3, rtol=0)
    assert result.diag().min() > 0.65 and result.diag().max() < 1.25


def test_steps_equal_torchs_within_its_bfloat16():
    torch.manual_seed(0)
    theirs = torch.zeros(8, 48, requires_grad=True)
    ours, momentum = torch.zeros(2, 8, 3, 4, 4)
    optimiser = torch.optim.Muon(
        [theirs], lr=0.1, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"
    )
    for gradient in torch.randn(5, 8, 48):
        theirs.grad = gradient.clone()
        optimiser.step()
        muon_step(ours, momentum, gradient.view(ours.shape), 0.1)
    assert (ours.flatten(1) - theirs).norm() < 0.03 * theirs.norm()


def test_no_gradient_takes_no_step():
    weight = torch.ones(3, 4)
    muon_step(weight, torch.zeros(3, 4), torch.zeros(3, 4), 0.1)
    assert (weight == 1).all()
