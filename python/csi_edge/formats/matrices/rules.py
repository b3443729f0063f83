"""The rules by which a table or array is described, in the order in which they are tried.

An option comes before them all. A rule either reads the file in a way that the file bears out, or
refuses it with the options for each reading. `csi-info` prints the reasons.

Not here: how text divides into a header and cells (`text_head`, `text`), the names that give a
column its role (`variables`), which clock is used (`describe`, `clocks`), which JSON records are
packets (`records`), which arrays are labels (`annotations`), and an ESP32's rows (`esp32.log`).
"""

from csi_edge.formats.matrices import axes, clocks, columns, mixtures, numbers, programs, samples
from csi_edge.formats.questions import Question

PROGRAM_OF_TABLE = Question(
    "program",
    (programs.wireless_eye, "WirelessEye, by its header: times are UTC plus one hour"),
    (programs.csikit, "CSIKit, by its header: decibels, with the antennas in turn"),
    (programs.numbered_antennas, "its columns' names number antennas and subcarriers"),
    (programs.ut_har, "UT-HAR, by its name and 181 columns: a time and 3 x 30 decibels"),
)
PROGRAM_OF_ARRAY = Question(
    "program",
    (programs.ntu_fi, "NTU-Fi, by the name and shape of CSIamp: 3 x 114 decibels"),
    (programs.hex_bytes, "its name ends in hex: an ESP32's bytes"),
    (programs.named_decibels, "its name says db"),
)
UNNAMED_TEXT = Question(
    "column",
    (columns.addresses, "the transmitter, since it holds MAC addresses"),
    (columns.dates, "the time, since it holds dates"),
    (columns.words, "the label, since it holds words and comes first or last"),
)
UNNAMED_NUMBERS = Question(
    "column",
    (columns.unix_times, "the time, since it is as large as Unix time"),
    (columns.signal_strengths, "the RSSI, since it alone holds negative whole numbers"),
    (columns.counts_or_times, "a count or the time, since it alone keeps rising"),
)
UNNAMED_MATRIX = Question[mixtures.UnnamedColumns, None](
    "columns",
    (mixtures.refuse_tone_numbers, "refused: it starts with the subcarriers' numbers"),
    (mixtures.refuse_other_columns, "refused: the columns at an end are unlike the others"),
)
ONE_STREAM = Question[mixtures.RowsAndColumns, None](
    "rows",
    (mixtures.refuse_streams_in_turn, "refused: a column seems to tell streams apart"),
)
SAMPLES = Question(
    "samples",
    (samples.asked_for, "named by --variable"),
    (samples.the_only_one, "the only matrix, series of columns or list"),
    (samples.not_labels, "the others are labels"),
    (samples.not_one_packet, "the others hold one packet at most"),
    (samples.two_parts, "named as real and imaginary part"),
    (samples.not_phases, "the others are phases"),
    (samples.the_widest, "the widest series of columns"),
    (samples.named_as_csi, "its name is the likeliest for CSI"),
    (samples.refuse, "refused: several could be the CSI"),
)
LAST_AXIS_OF_TWO = Question(
    "last axis",
    (numbers.refuse_unsigned_parts, "refused: its first value is never negative, as I/Q would be"),
    (numbers.parts_axis, "real and imaginary part, since it has two values of both signs"),
)
AXES = Question(
    "axes",
    (axes.by_rows, "each row or record is a packet"),
    (axes.by_times, "time is the axis that is as long as the times or labels"),
    (axes.refuse_stack, "refused: a third long axis may count examples or antennas"),
    (axes.refuse_width_first, "refused: the first long axis is as long as a radio is wide"),
    (axes.refuse_long_last, "refused: the last long axis is long, and no radio's width"),
    (axes.time_first, "the two longest are time and subcarriers, in that order"),
)
VALUES = Question(
    "values",
    (numbers.refuse_phases, "refused: they lie within -pi and pi"),
    (numbers.refuse_polar, "refused: they look like amplitudes and phases"),
    (numbers.refuse_unsigned_bytes, "refused: they lie near 0 and 255, as signed bytes would"),
    (numbers.refuse_decibels, "refused: the weak subcarriers are the noisier"),
    (numbers.amplitudes, "linear amplitudes, since they are positive"),
    (numbers.esp32_bytes, "an ESP32's I/Q, since they are signed bytes that alternate"),
    (numbers.interleaved, "I/Q, since they have both signs and alternate"),
    (numbers.refuse_signed, "refused: they have both signs, and do not alternate"),
)
PHASE_UNIT = Question(
    "phase",
    (numbers.unit_in_name, "its name gives the unit"),
    (numbers.radians, "radians, since it lies within two pi"),
    (numbers.refuse_large_angles, "refused: it may be in degrees, or unwrapped"),
)
TIME_UNIT = Question(
    "time",
    (clocks.radios_counter, "a radio's count of microseconds, by its name"),
    (clocks.unit_in_name, "its name gives the unit"),
    (clocks.unix_time, "Unix time, by its size"),
    (clocks.fractions_of_a_second, "seconds, since it rises by fractions of 1"),
)
