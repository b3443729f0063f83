"""Whether a recording that is put into ROOT/LABEL/ will be loaded, and with that label."""

from collections.abc import Collection
from pathlib import Path

from csi_edge.datasets import folders, layouts
from csi_edge.datasets.entries import folded
from csi_edge.datasets.manifest_search import find_manifests
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError


def check_root(root: Path) -> None:
    """Refuse a data set that takes its labels from anything but its top folders."""
    files = layouts.list_files(root)
    if manifests := find_manifests(root, files):
        raise InputError(
            f"{manifests[0]}: training takes its labels from this file, which would not list the "
            "new takes; record into another folder"
        )
    try:
        layout = layouts.find_entries(root, DataOptions()).layout
    except InputError:  # nothing to train on yet
        layout = "folders"
    if layout != "folders":
        raise InputError(
            f"{root}: training does not take its labels from its folders (layout: {layout}), and "
            "would not label the new takes; record into another folder"
        )
    for entry in folders.label_by_folder(root, [path for path in files if path.parent != root], []):
        file = entry.files[0]
        if file.receiver or entry.label != file.path.relative_to(root).parts[0]:
            raise InputError(
                f"{root}: its recordings, such as {file.path}, are not simply in a folder for "
                "each class, so new takes would change their labels; record into another folder"
            )


def check_classes(new: Collection[str], present: Collection[str]) -> None:
    """Refuse class folders that the loader would hide, merge or take for something else."""
    names = {folded(name): name for name in present if not layouts.HIDDEN.match(name)}
    for label in new:
        if layouts.HIDDEN.match(label):
            raise InputError(f"{label!r} cannot be a label: training passes over such a folder")
        if (other := names.setdefault(folded(label), label)) != label:
            raise InputError(f"{label!r} cannot be a label: training takes it for {other!r}")
    classes = list(names.values())
    are_receivers = all(map(folders.RECEIVER.search, classes))
    if classes[1:] and (are_receivers or folders.group_field(classes) == "split"):
        raise InputError(
            f"{classes[0]!r} and {classes[1]!r} cannot be the labels: training takes such folders "
            f"for {'receivers' if are_receivers else 'the parts of a split'}"
        )
