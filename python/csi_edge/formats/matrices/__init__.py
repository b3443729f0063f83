"""CSI that other programs have saved as tables and arrays.

text, records, array_files   a file -> Variables: named arrays
describe                     Variables -> Description, by the list in `rules`
read                         Variables, Description -> streams; it never guesses
annotations                  Variables -> the labels that the file carries

The rules' evidence is weighed in programs, columns, samples, mixtures, axes, numbers and clocks.
"""
