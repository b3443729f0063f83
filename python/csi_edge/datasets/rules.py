"""The rules by which files become recordings with labels, in the order in which they are tried.

A rule answers, or refuses with the option that settles the question. `csi-info` prints the reasons,
and writes them as a manifest, which overrules them all.

Not here: which files count at all (`listing`), how a manifest is found and spelt
(`manifest_search`, `manifest`, `file_finder`, `segments`), which file labels another
(`own_labels`), what a folder's name says (`folders`), and which takes are unusable (`decoding`,
`spans`).
"""

from csi_edge.datasets import labels, receivers
from csi_edge.formats.questions import Question

LABELS = Question(
    "label",
    (labels.named_manifest, "the manifest that was given"),
    (labels.pattern, "--pattern"),
    (labels.top_manifest, "a manifest in the folder"),
    (labels.robofisense, "RoboFiSense's tree of folders"),
    (labels.robomnist, "RoboMNIST's file names"),
    (labels.inner_manifests, "the manifests in the subfolders"),
    (labels.numbered_folders, "its folder, which the file's own labels only number"),
    (labels.own, "the labels in the file, or in one that is named like it"),
    (labels.refuse_stray, "refused: an array of labels belongs to no one recording"),
    (labels.none_outside_folders, "none: it lies in no class's folder"),
    (labels.none_in_groups, "none: its folders name days, places, people or the parts of a split"),
    (labels.ntu_fi, "its folder in NTU-Fi's tree"),
    (labels.refuse_unread_labels, "refused: a column or a table could hold the classes"),
    (labels.refuse_other_classes, "refused: another part of the paths could be the classes"),
    (labels.refuse_doubtful_classes, "refused: the folders may be people, days, places or stages"),
    (labels.folders, "its folder, at the outermost level where folders differ"),
)
RECEIVERS = Question(
    "receiver",
    (receivers.by_pattern, "--pattern"),
    (
        receivers.by_models_names,
        "the paths differ only in the name of one of the model's receivers",
    ),
    (receivers.by_clock, "the files were recorded at the same time"),
    (receivers.by_receiver_word, "the paths differ only in a name such as rx1"),
    (receivers.in_turn, "the files are as many as the model's receivers"),
)
