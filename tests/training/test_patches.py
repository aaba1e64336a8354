import numpy as np
import pytest
import torch

from tests.support import frame, save, tiny_recipe
from tuner.data.store import open_store
from tuner.model.hardware import Hardware
from tuner.system.errors import InputError
from tuner.system.files import file_digest
from tuner.training.frames import Frames
from tuner.training.patches import plan_epoch


def stored(folder, images):
    paths = [save(folder / f"{n}.png", image) for n, image in enumerate(images)]
    store = open_store({file_digest(path): path for path in paths}, paths[0])
    return store, np.array([[store.row_of[file_digest(path)]] * 2 for path in paths])


def cut(store, plan, side):
    return torch.cat(list(Frames(store, Hardware.detect()).batches(plan, side))).cpu()


def test_no_patch_is_black_white_or_flat(tmp_path):
    image = frame(0, 192, 192)
    image[:96, :96], image[:96, 96:], image[96:, :96] = 0, 255, 128
    store, pairs = stored(tmp_path, [image, np.zeros_like(image)])
    plan = plan_epoch(store, pairs, tiny_recipe({"phase1.patches_per_image": 300}), 1, 0)
    grey = cut(store, plan, 32)[:, 1].double().mean(-1).flatten(1) / 255
    assert len(grey) == 600
    assert grey.mean(1).min() >= 0.02 and grey.mean(1).max() <= 0.98 and grey.std(1).min() >= 0.005
    with pytest.raises(InputError, match="black, white or flat"):
        plan_epoch(store, pairs[1:], tiny_recipe(), 1, 0)


def test_patches_differ_by_image_and_epoch_but_not_by_batch_size(dataset):
    def plan(epoch, batch):
        recipe = tiny_recipe({"phase1.patches_per_image": 10, "phase1.batch_size": batch})
        return plan_epoch(dataset.store, dataset.rows("over", "train"), recipe, 1, epoch).reshape(-1, 6)[:140]

    first = plan(0, 4)
    assert np.array_equal(first, plan(0, 32))
    assert not np.array_equal(first, plan(1, 4))
    assert set(np.unique(first[:, 1], return_counts=True)[1]) == {10}
    assert len(np.unique(first[:, 2:4], axis=0)) > 100
    assert len(np.unique(first[:, 4:], axis=0)) == 4


@pytest.mark.parametrize(("patches", "counts"), [(5, {1}), (14, {1}), (33, {2, 3})])
def test_an_epoch_of_so_many_patches_spreads_them_evenly_and_in_time_uses_every_pair(patches, counts, dataset):
    pairs, recipe = dataset.rows("over", "train"), tiny_recipe({"phase1.patches": patches, "phase1.batch_size": 1})
    targets = [plan_epoch(dataset.store, pairs, recipe, 1, epoch)[:, 0, 1] for epoch in range(20)]
    assert {len(each) for each in targets} == {patches}
    assert set(np.unique(targets[0], return_counts=True)[1]) == counts
    assert set(np.concatenate(targets)) == set(pairs[:, 1])


def test_a_patch_is_its_frames_pixels_padded_and_flipped_on_the_host_and_on_a_device(tmp_path):
    store, pairs = stored(tmp_path, [frame(0, 20, 70), frame(1, 50, 41)])
    plan = plan_epoch(store, pairs, tiny_recipe({"phase1.patches_per_image": 8}), 1, 0)
    patches = cut(store, plan, 32)
    for (row, _, top, left, down, across), patch in zip(plan.reshape(-1, 6), patches, strict=True):
        whole = np.pad(store.image(row), [(0, 32), (0, 32), (0, 0)], "edge")[top : top + 32, left : left + 32]
        assert np.array_equal(patch[0], whole[:: -1 if down else 1, :: -1 if across else 1])
    frames = Frames(store, hardware := Hardware.detect())
    assert torch.equal(
        patches, torch.cat(list(frames._gathered(torch.tensor(store.bytes).to(hardware.device), plan, 32))).cpu()
    )
