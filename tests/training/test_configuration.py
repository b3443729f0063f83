import pytest

from csi_edge.errors import InputError
from csi_edge.features.settings import Denoising
from csi_edge.training.configuration import configure, parse_change


def changed(*texts, model="mspoolnet"):
    return configure(model, changes=dict(map(parse_change, texts)))


@pytest.mark.parametrize("text", ["patch=5,8", "patch=5x8", " Patch = (5, 8)", "patch=[5,8]"])
def test_a_pair_may_be_spelt_in_several_ways(text):
    assert changed(text).settings.patch == (5, 8)


def test_each_name_finds_its_part():
    found = changed("gate=False", "learning-rate=1e-4", "patience=none", "scaling=log", "rule=none")
    assert found.settings.gate is False
    assert (found.recipe.schedule.learning_rate, found.recipe.schedule.patience) == (1e-4, None)
    assert found.recipe.features.scaling == "log"
    assert found.recipe.features.denoising == Denoising(rule="none")


def test_denoising_and_augmentation_can_be_switched_off():
    recipe = changed("denoising=none", "augmentations=none", model="ViT_DWT").recipe
    assert (recipe.features.denoising, recipe.augmentations) == (None, ())


def test_a_given_number_of_epochs_is_not_raised_for_small_data():
    assert changed().recipe.schedule.least_steps > 0
    assert changed("epochs=2").recipe.schedule.least_steps == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gate", "NAME=VALUE"),
        ("gates=false", "no setting 'gates'; it has stem"),
        ("columns=1,2", "no setting 'columns'"),
        ("depth=0", "depth must be from 1"),
        ("depth=two", "depth cannot be 'two'"),
        ("mixer_kernel=4", "must be odd"),
        ("patch=5", "patch cannot be 5"),
        ("learning_rate=nan", "learning_rate"),
        ("epochs=-1", "epochs must be from 0"),
    ],
)
def test_a_bad_change_is_named(text, message):
    with pytest.raises(InputError, match=message):
        changed(text)
