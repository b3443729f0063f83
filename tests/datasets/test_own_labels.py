import numpy as np
import pytest
from scipy.io import savemat

from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.errors import CsiWarning, InputError
from tests.formats.test_described_matrices import SCALED

pytestmark = pytest.mark.filterwarnings("error::csi_edge.errors.CsiWarning")

# Each example's first value is its number.
STACK = np.random.default_rng(0).uniform(20, 30, (12, 40, 30)).astype(np.float32)
STACK[:, 0, 0] = np.arange(12)
CLASSES = np.arange(12) % 3
NAMES = np.array(["sit", "walk", "fall"])


def labels_by_number(dataset):
    windows = dataset.windows(dataset.examples, fit_spec(dataset))
    assert windows.shape[1:] == (1, 40, 30)
    numbers = windows[:, 0, 0, 0].real.astype(int).tolist()
    return [label for _, label in sorted(zip(numbers, dataset.field("label"), strict=True))]


def save(path, array):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        np.save(file, array)


@pytest.mark.parametrize(
    "write",
    [
        lambda to: np.savez(to / "a.npz", X=STACK, y=NAMES[CLASSES]),
        lambda to: np.savez(to / "a.npz", data=STACK, labels=np.eye(3)[CLASSES], classes=NAMES),
        lambda to: savemat(
            to / "a.mat", {"csid": STACK.transpose(1, 2, 0), "label": NAMES[CLASSES].astype(object)}
        ),
        lambda to: savemat(
            to / "a.mat",
            {"takes": [{"csi": x, "label": y} for x, y in zip(STACK, NAMES[CLASSES], strict=True)]},
        ),
        lambda to: (save(to / "X.npy", STACK), save(to / "y.npy", NAMES[CLASSES])),
        lambda to: (save(to / "takes.npy", STACK), save(to / "labels.npy", NAMES[CLASSES])),
        lambda to: (
            save(to / "data.npy", STACK),
            (to / "labels.csv").write_text("\n".join(["label", *NAMES[CLASSES]])),
        ),
        lambda to: (
            save(to / "data.npy", STACK),
            (to / "labels.csv").write_text(
                "".join(f"{n},{name}\n" for n, name in enumerate(NAMES[CLASSES]))
            ),
        ),
        lambda to: (
            save(to / "data.npy", STACK),
            (to / "y.csv").write_text(
                "May\n;Label;note\n" + "".join(f"7;{name};ok\n" for name in NAMES[CLASSES])
            ),
        ),
        lambda to: np.savez(
            to / "a.npz", x=STACK, x_location_label=CLASSES, x_activity_label=NAMES[CLASSES]
        ),
    ],
)
def test_a_stack_with_labels_is_a_data_set(tmp_path, load, write):
    write(tmp_path)
    stack = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    for dataset in (load(tmp_path), load(stack)):
        assert labels_by_number(dataset) == NAMES[CLASSES].tolist()
        assert len({example.key for example in dataset.examples}) == 12


def test_sensefi_ships_npy_files_named_csv(tmp_path, load):
    for split, part in [("train", slice(6)), ("val", slice(6, 9)), ("test", slice(9, 12))]:
        save(tmp_path / f"data/X_{split}.csv", STACK[part])
        save(tmp_path / f"label/y_{split}.csv", CLASSES[part].astype(float))
    dataset = load(tmp_path)
    assert labels_by_number(dataset) == list(map(str, CLASSES))
    assert dataset.field("split") == ["test"] * 3 + ["train"] * 6 + ["validation"] * 3


def test_splits_and_fields_in_one_file(tmp_path, load):
    parts = {
        "X_train": STACK[:9],
        "y_train": CLASSES[:9],
        "X_test": STACK[9:],
        "y_test": CLASSES[9:],
    }
    np.savez(tmp_path / "a.npz", **parts)
    np.savez(tmp_path / "b.npz", X=STACK, y=CLASSES, person=np.arange(12) // 6)
    dataset = load(tmp_path / "a.npz")
    assert labels_by_number(dataset) == list(map(str, CLASSES))
    assert dataset.field("split") == ["train"] * 9 + ["test"] * 3
    assert len(load(tmp_path / "b.npz", where=("person=1",)).examples) == 6
    with pytest.raises(InputError, match="stack of examples"):
        next(read_recordings([tmp_path / "b.npz"], fit_spec(dataset)))


def test_a_stack_in_each_class_folder(tmp_path, load):
    save(tmp_path / "sit/all.npy", STACK[:10])
    save(tmp_path / "walk/all.npy", STACK[2:] + 20)
    with pytest.raises(InputError, match="--axes ets"):
        load(tmp_path)
    assert labels_by_number(load(tmp_path, axes="ets")) == ["sit"] * 10 + ["walk"] * 10


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(CLASSES[:11], "11 labels"), (NAMES[CLASSES].astype(object), "objects")],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, load, labels, cause):
    save(tmp_path / "a/X.npy", STACK)
    save(tmp_path / "a/y.npy", labels)
    np.savez(tmp_path / "b.npz", X=STACK, y=labels)
    for path in (tmp_path / "a", tmp_path / "b.npz"):
        with pytest.raises(InputError, match=cause):
            load(path)


def write_log(path, labels, seed=0, **columns):
    """Each row's first amplitude is its number."""
    values = np.random.default_rng(seed).integers(20, 30, (len(labels), 16))
    values[:, 0] = np.arange(len(labels))
    header = [*columns, "label", *(f"amp_{n}" for n in range(16))]
    rows = zip(*columns.values(), labels, *values.T, strict=True)
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))


def first_rows(dataset):
    windows = dataset.windows(dataset.examples, fit_spec(dataset))
    return list(zip(dataset.field("label"), windows[:, 0, 0, 0].real.tolist(), strict=True))


def test_a_label_column_labels_its_rows(tmp_path, load):
    labels, waiting = np.repeat(["0", "", "2.0", "0"], 40), np.arange(160) < 20
    for day in (1, 2):
        write_log(tmp_path / f"part_{day}/log.csv", labels, day, day=[day] * 160, wait=waiting * 1)
    dataset = load(tmp_path, where=("day=2",))
    assert first_rows(dataset) == [("0", 0), ("2", 80), ("0", 120)]
    dataset = load(tmp_path / "part_1/log.csv", where=("wait=0",), window="20")
    assert [row for _, row in first_rows(dataset)] == [20, 80, 100, 120, 140]


def test_a_session_ends_a_run_of_rows_and_a_counter_does_not(tmp_path, load):
    rows = np.arange(600)
    write_log(
        tmp_path / "log.csv", np.repeat([*"aab"], 200), session_id=rows // 200, minute=rows // 50
    )
    assert first_rows(dataset := load(tmp_path)) == [("a", 0), ("a", 200), ("b", 400)]
    assert dataset.field_names == ("session_id",)


def test_labels_in_doubt_are_refused(tmp_path, load):
    np.savez(tmp_path / "a.npz", csi=STACK, room_label=CLASSES // 2, pose_label=CLASSES)
    with pytest.raises(InputError, match="room_label and pose_label; give --columns label="):
        load(tmp_path)
    assert load(tmp_path, columns="label=pose_label").labels == ("0", "1", "2")
    with pytest.raises(InputError, match="no column of labels"):
        load(tmp_path, columns="label=pose")


def test_a_set_is_in_decibels_as_a_whole_or_not_at_all(tmp_path, load):
    for number in range(10):
        save(tmp_path / f"a/{number}.npy", 20 * np.log10(SCALED) if number < 2 else SCALED + number)
    save(tmp_path / "a/1.npy", 21 * np.log10(SCALED))
    assert len(load(tmp_path)) == 10
    save(tmp_path / "a/2.npy", 19 * np.log10(SCALED))
    with pytest.raises(InputError, match="--values db"):
        load(tmp_path)


def test_labelled_rows_of_several_senders(tmp_path, load):
    senders = ["02:00:00:00:00:01", "02:00:00:00:00:01", "02:00:00:00:00:02"] * 60
    times = 1_700_000_000 + np.arange(180) / 30
    write_log(tmp_path / "log.csv", np.repeat(["a", "b"], 90), mac=senders, time=times)
    dataset = load(tmp_path, transmitter="02:00:00:00:00:02")
    assert first_rows(dataset) == [("a", 2), ("b", 89)]  # its packet that is nearest to row 90


def test_ut_har_as_its_authors_ship_it(tmp_path, load):
    values = np.random.default_rng(0).uniform(-3, 30, (80, 180))
    np.savetxt(tmp_path / "input_1_al_bed_1.csv", np.c_[np.arange(80) / 100, values], delimiter=",")
    (tmp_path / "annotation_1_al_bed_1.csv").write_text("NoActivity\n" * 40 + "bed\n" * 40)
    dataset = load(tmp_path)
    assert (dataset.field("label"), fit_spec(dataset).input_shape) == (
        ["NoActivity", "bed"],
        (3, 40, 30),
    )


def test_folders_name_the_classes_that_a_column_only_numbers(tmp_path, load):
    for number, name in enumerate(["sit", "walk"]):
        write_log(tmp_path / name / "1.csv", [number] * 40, number)
    assert load(tmp_path).labels == ("sit", "walk")
    write_log(tmp_path / "sit/2.csv", [1] * 40, 2)
    assert load(tmp_path).field("label") == ["0", "1", "1"]


def test_named_labels_come_before_folders(tmp_path, load):
    write_log(tmp_path / "monday/1.csv", ["sit"] * 40, person=["al"] * 40)
    write_log(tmp_path / "tuesday/1.csv", ["walk"] * 40, 1, person=["bo"] * 40)
    dataset = load(tmp_path)
    assert (dataset.labels, dataset.field("person")) == (("sit", "walk"), ["al", "bo"])


def test_a_label_for_each_packet_in_a_file_of_its_own(tmp_path, load):
    for take, packets in enumerate([80, 90, 100]):
        save(
            tmp_path / f"e{take}-x.npy",
            np.random.default_rng(take).uniform(1, 2, (56, packets + 1)),
        )
        save(tmp_path / f"e{take}-y.npy", np.repeat(["a", "b"], [40, packets - 39]))
    assert [spans[0][1] for spans in load(tmp_path).labelled] == [(0, 40)] * 3


def test_an_esp32_log_with_a_label_column(tmp_path, load):
    rows = [
        f"CSI_DATA,02:00:00:00:00:0{n % 4 // 3},-50,{5_000_000 + n * 25_000},{n / 40},128,"
        f'"{[n % 100, -9] * 64}",{"ab"[n // 80]}'
        for n in range(160)
    ]
    header = "type,mac,rssi,local_timestamp,real_timestamp,len,data,label"
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]))
    assert [(e.label, e.span[0]) for e in load(tmp_path).examples] == [("a", 5e9), ("b", 7e9)]


def test_recordings_of_the_letters_x_and_y(tmp_path, load):
    save(tmp_path / "x/1.npy", STACK[0])
    save(tmp_path / "y/1.npy", STACK[1])
    assert load(tmp_path).labels == ("x", "y")


def test_an_array_that_labels_no_one_file_is_not_passed_over(tmp_path, load):
    for number in range(4):
        save(tmp_path / f"pose{number % 2}/{number}.npy", STACK[number])
    save(tmp_path / "labels.npy", NAMES)
    assert load(tmp_path).labels == ("pose0", "pose1")
    save(tmp_path / "labels.npy", CLASSES[:4])
    with pytest.raises(InputError, match="does not say which recordings it labels"):
        load(tmp_path)


@pytest.mark.parametrize(
    "other", [{"x": 1, "y": 2}, {"y": STACK[0, :, 1]}, {"target": STACK[0, :, :2]}, {"gyro_y": 3}]
)
def test_a_position_is_no_label(tmp_path, load, other):
    for number, name in enumerate(["sit", "walk"]):
        (tmp_path / name).mkdir()
        moved = {key: value + number for key, value in other.items()}
        np.savez(tmp_path / name / "1.npz", csi=STACK[number], **moved)
        np.savez(tmp_path / name / "2.npz", csi=STACK[number + 2], **other)
    assert load(tmp_path).layout == "folders"


def test_an_example_without_values_is_left_out(tmp_path, load):
    stack = np.where(STACK[:, :1, :1] == 0, np.nan, STACK)
    np.savez(tmp_path / "a.npz", X=stack, y=CLASSES)
    with pytest.warns(CsiWarning, match="left out"):
        dataset = load(tmp_path)
    assert (len(dataset), dataset.examples[0].key) == (11, "a.npz[1]")


def test_flattened_examples_are_no_packets(tmp_path, load):
    np.savez(tmp_path / "a.npz", X=STACK.reshape(12, -1), y=np.arange(12) // 6)
    with pytest.raises(InputError, match="rows of 1200 values may be whole examples"):
        load(tmp_path)


def test_shuffled_rows_are_refused(tmp_path, load):
    write_log(tmp_path / "all.csv", np.arange(200) % 3)
    with pytest.raises(InputError, match="rows are shuffled"):
        load(tmp_path)


def test_files_without_labels_are_named(tmp_path, load):
    write_log(tmp_path / "1.csv", np.repeat(["a", "b"], 40))
    save(tmp_path / "2.npy", STACK[0])
    with pytest.warns(CsiWarning, match=r"1 of 2 recordings hold no labels, such as .*2\.npy"):
        load(tmp_path)


def test_the_trees_that_users_bring(real_data, load):
    with pytest.warns(CsiWarning, match="lasts 43 packets"):
        dataset = load(real_data / "cases/trees/ialr", where=("settling=0",), window="60s")
    assert len(dataset.examples) == 44
    assert (dataset.labels, len(dataset.recordings)) == (("0", "2"), 10)
    pattern = "csi_{label}_R{link}_{take}.dat"
    assert load(real_data / "cases/trees/pendulum", pattern=pattern).labels == ("30", "60", "85")
    stack = load(real_data / "cases/stack_with_labels.npz")
    assert (len(stack.examples), len(stack.labels)) == (12, 3)


def test_csi_info_shows_a_stack_as_a_data_set(tmp_path, cli):
    np.savez(tmp_path / "a.npz", X=STACK, y=CLASSES)
    assert "0: 4, 1: 4, 2: 4" in cli("info", tmp_path / "a.npz").out
