"""The rules by which files become recordings with labels. A manifest overrules them all.

The questions below try theirs in order, and `csi-info` prints the reason. These others have no
order, and are called where they apply:

listing.list_files                   hidden files and the system's folders do not count
listing.recordings_among             a file that is like the recordings, but unreadable, is damaged
listing._one_form_each               a .cmplx file stands for its .dat file
manifest_search._likeliest           a manifest is known by its name, or else by its columns
manifest_search._Names.may_be_labelled_by   refused: a label file that is no manifest
manifest_search.report_unlisted      refused: a manifest that omits a folder or most files
manifest.is_manifest                 a manifest has labels, and files or times
manifest._find_bounds                the columns' names give start, stop and unit
manifest._until_the_next             a row without a stop lasts until the next
file_finder.FileFinder.named         a unique name needs no folder or suffix
file_finder.FileFinder.naming        each column of file names is a receiver
file_finder.FileFinder.identifying   without a file, a row's values are looked for in the paths
file_finder._Calendar.during         failing that, a row means what was recorded at its time
segments.locate                      a time is read in the way that fits the recordings
segments._unit_of_bare_numbers       numbers without a unit are seconds or packets, by their size
segments._clock_times                large numbers are Unix time
own_labels.pair_label_files          a label file is named like its recording, or is alone with it
entries.folded                       labels that differ only in letter case are one
entries.split_name                   train, val and test name the parts of a split
entries._meant                       location=1 finds Loc1
folders.group_field                  folders such as user1 and monday are group fields
folders.Levels._group_field          so are raw and old, and S01 above known activities
folders.Levels._were_recorded_as     csi-record's folders are always classes
vocabulary.share_of_classes          folders of known activities are classes, whatever else varies
candidates.in_folders                refused: walk_1 and walk_2 may be takes of one class
candidates.in_names                  refused: words that recur in the names may be the classes
candidates._numbers                  refused: so may a number that several takes share
receivers.join_entries               rows that differ only in their receiver are one recording
receivers.views                      files of one time, or named alike, stay on one side of a split
set_reader.SetReader.outliers        a few files in doubt are read as the others are
decoding.Decoder._read               a table among a radio's captures is no recording
decoding.Decoder._consensus          the sender and width of most recordings are the set's
decoding._usual_receivers            so are the receivers
decoding.Decoder._sparing_the_phase  a few recordings without phase are left out
spans.cut_into_windows               a take far shorter than its class's is left out
window.default_window                long takes are cut, unless each shows one motion
loading._unix_time                   a .cmplx file's name holds its clock time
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
