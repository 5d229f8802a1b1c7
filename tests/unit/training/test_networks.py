import pytest
import torch

from pupilserve.inference.tasks import TASKS
from pupilserve.training.networks.fusion import FUSIONS
from pupilserve.training.recipes import RECIPES
from pupilserve.training.repository import MODEL_NAMES
from tests.unit.training.support import create_batch, create_network, create_sampler


def test_each_task_is_declared_by_the_recipe_with_its_default_model_name():
    declared = {
        (preset.task, name)
        for name, recipe in RECIPES.items()
        for preset in recipe.presets.values()
    }
    assert declared == {(task, TASKS[task].default_model_name) for task in TASKS}


@pytest.mark.parametrize(
    ("preset", "parameter_count"),
    [
        ("paper", 7_351_576),
        ("paper-d1", 3_733_400 - 2_688),  # the paper's count includes batch norm's statistics
        ("paper-d2", 41_937_624),
        ("paper-d3", 316_007_256 + 590_592),  # the paper's count omits one convolution
    ],
)
def test_cf_has_the_parameter_count_of_the_paper(preset, parameter_count):
    with torch.device("meta"):
        cf = create_network("vcf", preset).cf
        circles, probabilities = cf(torch.zeros(2, 1, 240, 320))
    assert sum(parameter.numel() for parameter in cf.parameters()) == parameter_count
    assert (circles.shape, probabilities.shape) == ((2, 70, 3), (2, 70))


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        *((name, "fast") for name in MODEL_NAMES),
        *(("vcf", preset) for preset in ("paper", "paper-d1", "paper-d2")),
        *(("lstm", f"paper-{length}-{size}") for length in (2, 3, 4) for size in (25, 50, 100)),
        *(("attention_unet", f"fast-{fusion}") for fusion in FUSIONS if fusion != "full"),
        ("attention_unet", "paper"),
    ],
)
def test_gradient_steps_reduce_the_loss(name, preset):
    torch.manual_seed(0)
    network = create_network(name, preset)
    if name == "lstm":
        network.eval()  # dropout's noise exceeds the expected reduction
    batch_size = 1 if preset.startswith("paper") and name != "lstm" else 4
    batch = create_batch(create_sampler(name, preset, network.input_shape), batch_size)
    optimizers, losses = network.create_optimizers(network.learning_rate / 20), []
    for _ in range(3 if preset.startswith("paper") else 10):
        network.zero_grad()
        loss = network.compute_loss(batch)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert all(parameter.grad is not None for parameter in network.parameters())
