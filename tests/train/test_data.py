"""Pipelines give the same items however they are resumed, sharded or prefetched."""

import itertools
import threading

import numpy as np
import pytest
import soundfile
from PIL import Image

import mslite
from mslite.train import data, set_seed
from mslite.train.data import Dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (23, 6, 7, 3), np.uint8)


@pytest.fixture(params=["arrays", "generator", "folder"])
def source(request, tmp_path):
    set_seed(1)
    if request.param == "arrays":
        return Dataset.from_arrays(IMAGES, np.arange(23))
    if request.param == "generator":
        return Dataset.from_generator(lambda: zip(IMAGES, range(23), strict=True), length=23)
    for label, image in enumerate(IMAGES):
        (tmp_path / str(label)).mkdir()
        Image.fromarray(image).save(tmp_path / f"{label}/a.png")
    return Dataset.from_folder(tmp_path)


def noisy(image, label):
    return data.RandomVerticalFlip()(image) + data.rng().integers(9, dtype=np.uint8), label


def augmented(dataset):
    return dataset.map(data.RandomCrop(5, padding=1), data.RandomHorizontalFlip(), noisy)


def listed(items):
    return [[column.tolist() for column in item] for item in items]


def samples(*batches):
    return sorted(row for batch in batches if batch for row in zip(*batch, strict=True))


def test_each_pass_has_every_sample_in_a_new_order(source):
    dataset = source.shuffle(8).batch(5)
    passes = [listed(dataset) for _ in range(2)]
    assert passes[0] != passes[1]
    assert passes[1] == listed(dataset.iterate(1))
    assert len(passes[0]) == len(dataset) == 5
    assert samples(*passes[0]) == samples([IMAGES.tolist(), range(23)])


def test_seeds(source):
    def orders(seed):
        set_seed(seed)
        return listed(source.shuffle()), listed(source.shuffle(seed=5))

    assert orders(1) == orders(1)
    assert orders(1)[0] != orders(2)[0]
    assert orders(1)[1] == orders(2)[1]


@pytest.mark.parametrize("start", [0, 2, 6, 9])
def test_resuming_and_prefetching_change_nothing(source, start):
    dataset = augmented(source.shuffle(8)).batch(4)
    expected = listed(dataset.iterate(3))[start:]
    assert listed(dataset.iterate(3, start)) == expected
    assert listed(dataset.prefetch(workers=3).iterate(3, start)) == expected


def test_skipped_items_are_not_prepared(source):
    seen = []
    dataset = source.shuffle().map(lambda x, y: seen.append(y) or (x, y)).batch(5)
    list(dataset.iterate(0, 4))
    assert len(seen) == 3


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(("count", "size"), [(2, 4), (2, 11), (3, 2), (30, 1)])
def test_shards_together_are_the_larger_batch(source, count, size, drop):
    def batched(dataset, size):
        return augmented(dataset).batch(size, drop_remainder=drop).prefetch()

    shuffled = source.shuffle(8)
    after = [batched(shuffled, size).shard(count, index) for index in range(count)]
    before = [batched(shuffled.shard(count, index), size) for index in range(count)]
    expected = [samples(batch) for batch in listed(batched(shuffled, count * size))]
    for shards in after, before:
        batches = [listed(shard) for shard in shards]
        assert [samples(*step) for step in itertools.zip_longest(*batches)] == expected
        assert [shard.length for shard in shards] == [len(x) for x in batches]


def test_transforms_give_the_same_on_samples_and_on_batches(source):
    steps = data.RandomResizedCrop(5), data.ColorJitter(0.3, 0, 0.3, 0.1), data.ToTensor()
    expected = listed(source.map(steps))
    for dataset in source.map(steps).batch(4), source.batch(4).map(steps):
        assert samples(*listed(dataset)) == sorted(map(tuple, expected))


def test_one_seed_moves_an_image_and_its_mask_alike_but_ties_no_other_transforms():
    images = np.tile(np.arange(4).reshape(2, 2), (50, 1, 1))
    dataset = Dataset.from_arrays(images, images)
    for column in 0, 1:
        dataset = dataset.map(data.RandomHorizontalFlip(), column=column, seed=0)
        dataset = dataset.map(data.RandomVerticalFlip(), column=column, seed=0)
    [(image, mask)] = dataset.batch(50)
    np.testing.assert_array_equal(image, mask)
    assert set(image[:, 0, 0]) == {0, 1, 2, 3}


def test_work_in_place_harms_no_source(source):
    expected = listed(source)
    list(source.map(lambda x: np.add(x, 1, out=x), column=0))
    assert listed(source) == expected


def test_an_error_names_the_sample_and_threads_end(source):
    def fragile(image, label):
        return image, 1 / (int(label) - 7)

    threads = set(threading.enumerate())
    dataset = source.map(fragile).batch(2).prefetch(workers=2)
    with pytest.raises(mslite.Error, match=r"(sample 7|7/a\.png'): ZeroDivisionError"):
        list(dataset)
    for _ in dataset:
        assert set(threading.enumerate()) > threads
        break
    assert set(threading.enumerate()) == threads


def test_generators():
    def generate():
        buffer = np.zeros(1)
        for buffer[0] in range(3):
            yield buffer, 0.5

    dataset = Dataset.from_generator(generate).batch(3)
    [(x, y)] = dataset
    assert (x.tolist(), y.dtype, dataset.length) == ([[0], [1], [2]], np.float32, None)
    assert listed(Dataset.from_generator(itertools.count, length=2)) == [[0], [1]]
    with pytest.raises(mslite.Error, match="after 3 of its 4"):
        list(Dataset.from_generator(generate, length=4).prefetch())
    with pytest.raises(mslite.Error, match="without calling it"):
        Dataset.from_generator(generate())
    with pytest.raises(mslite.Error, match=r"cannot batch sample 0.*sample 1"):
        list(Dataset.from_generator([[1], [1, 2]]).batch(2))


def test_other_kinds_of_file(tmp_path):
    (tmp_path / "labels.csv").write_text("a.wav,yes\nb.txt,no\nc.npz,no\nd.npy,no\ne.png,no")
    soundfile.write(tmp_path / "a.wav", np.zeros(80), 8000)
    (tmp_path / "b.txt").write_text("good\n", "utf-16")
    np.savez(tmp_path / "c.npz", mask=[2], ids=[1])
    np.save(tmp_path / "d.npy", [3])
    (tmp_path / "e.png").touch()
    dataset = Dataset.from_folder(tmp_path, sample_rate=16000)
    items = dataset.iterate()
    expected = [[[0] * 160, 1], ["good", 0], [[1], [2], 0], [[3], 0]]
    assert listed(itertools.islice(items, 4)) == expected
    assert dataset.classes == ["no", "yes"]
    with pytest.raises(mslite.Error, match=r"e\.png' is empty"):
        next(items)
    (tmp_path / "b.txt").write_text("bad")
    changed = Dataset.from_folder(tmp_path).checksum()
    (tmp_path / "b.txt").write_text("sad")
    assert Dataset.from_folder(tmp_path).checksum() != changed


def test_a_checksum_follows_the_data_and_not_the_steps():
    checksum = Dataset.from_arrays(IMAGES).checksum()
    assert Dataset.from_arrays(np.asfortranarray(IMAGES)).shard(2, 1).checksum() == checksum
    assert Dataset.from_arrays(IMAGES[::-1]).checksum() != checksum


@pytest.mark.parametrize(
    "mistake",
    [
        lambda dataset: Dataset.from_arrays(IMAGES, [1, 2]),
        lambda dataset: Dataset.from_arrays(),
        lambda dataset: dataset.batch(0),
        lambda dataset: dataset.shard(2, 2),
        lambda dataset: dataset.map(data.ToTensor),
        lambda dataset: list(dataset.map(lambda x: None)),
        lambda dataset: list(dataset.map(data.ToTensor(), column=1)),
        lambda dataset: list(dataset.map(data.RandomCrop(9))),
        lambda dataset: list(dataset.map(data.Normalize(127, 50))),
        lambda dataset: list(dataset.map(data.Normalize([0, 0], 1))),
    ],
)
def test_mistakes(mistake):
    with pytest.raises(mslite.Error):
        mistake(Dataset.from_arrays(IMAGES))
