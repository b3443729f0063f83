"""The rules by which a file's content is understood.

The questions below try theirs in order, after the options, and `csi-info` prints the reason. These
others have no order, and are called where they apply:

reading.sniff                                 source code and documents are no recordings
signatures._is_esp32                          a firmware's row has CSI_DATA, an address and 14 cells
signatures._recognise_text                    RoboMNIST's JSON is known by its keys
tables.find_separator                         the separator gives the most numbers, or a header
tables.find_decimal_mark                      a comma inside a number is the decimal mark
subcarriers.as_esp32                          a matrix with an ESP32's null tones is an ESP32's
esp32.layouts.centred_layout                  width and null tones tell a C5's or C6's frame
esp32.log._columns_by_list_place              the number of cells tells the firmware
esp32.log._looks                              a row's length and signs suggest its encoding
esp32.log.RowDecoder._encoding                the rows vote on the encoding
esp32.reader._find_other_clock                the computer's time comes before the board's
esp32.reader._OtherClock.times                rows that came in bunches keep the board's intervals
matrices.text_head.is_table                   a row of CSI has at least 12 numbers
matrices.text_head.only_quotes_rows           refused: a few rows among prose are a report
matrices.text_head._without_titles            rows with far fewer numbers are titles
matrices.text_head._numbers_columns           a first row that counts up is a header
matrices.text_head._find_header               the header is the most varied row above the data
matrices.text_head.divider_of_first_sample    a prefix such as CSI: is no part of the first sample
matrices.text._names                          unnamed samples are the long runs of numbers
matrices.text._without_totals                 last rows that start with total or mean are dropped
matrices.text._refuse_odd_numbers             refused: thousands separators, and (5) for -5
matrices.text._by_packet                      a packet starts where the tone numbers start again
matrices.columns.families                     names that differ only in numbers are a series
matrices.mixtures.starts_a_row                a negative first column may be a sample, and no RSSI
matrices.variables.role_of                    a column's name gives its role
matrices.variables.is_label_name              y, target and the like name labels
matrices.array_files.holds_a_matrix           a file of arrays without a matrix is no recording
matrices.records._packets_of                  a record with a list of 12 numbers is a packet
matrices.records._from_records                a record with a whole matrix is an example
matrices.records._with_gaps                   a word in a list of numbers is a missing value
matrices.samples.refuse_unpaired_phases       refused: phases of another shape than the amplitudes
matrices.axes.example_axis                    the axis as long as the labels counts examples
matrices.describe.axes_of_set                 the axis along which a set's files differ is time
matrices.describe.axes_of_width               the axis as long as the set is wide counts subcarriers
matrices.describe.find_clock                  of several clocks, a fine one and Unix time win
matrices.clocks.running                       counters are unwrapped, and coarse ticks divided
matrices.clocks._read_times                   day and month are in the order with the shorter span
matrices.read.Matrix._blocks                  a list of a rare length is a torn row
matrices.annotations.pairing_key              y_train labels X_train
matrices.annotations._holds_labels            a y of fractions is a position, and no label
matrices.annotations._labels_of               of several labels, the name and the length pick one
matrices.annotations._as_labels               one-hot rows and a list of classes name the labels
matrices.annotations._of_array                refused: very wide labelled rows may be examples
matrices.annotations._runs                    a run of rows ends where its label or group changes
matrices.annotations.read_label_file          a label file's header and row numbers are dropped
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
