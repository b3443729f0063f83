"""CSI that other programs have saved as tables and arrays.

text, records, array_files     a file  ->  Variables: named arrays, and a known signature
variables                      which of them is the CSI, and what the others are
description                    what its axes and its numbers mean
packets                        Variables  ->  streams
annotations                    Variables  ->  the labels that the file carries
"""
