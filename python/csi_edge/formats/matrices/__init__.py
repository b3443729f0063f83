"""CSI that other programs have saved as tables and arrays.

text, records, array_files   a file -> Variables: named arrays
variables, columns           which of them is the CSI, and what the others are
programs                     what the files of known programs imply
axes, numbers, clocks        what an array's axes, values and times mean, where nothing says
packets                      Variables -> streams
annotations                  Variables -> the labels that the file carries
"""
