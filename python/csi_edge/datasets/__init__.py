"""A user's recordings: what the files are, decoding them once, and cutting them into examples.

inventory    paths -> a row for each file, by the list in `rules`; every command starts here
  listing                                     which files there are, and which hold CSI
  labels, manifest, pattern, own_labels, folders   where their labels come from
  receivers                                   which of them are one recording
loading      inventory -> Dataset, through decoding, spans and window
unlabelled   inventory -> the recordings that a model is asked about
fitting, leakage   Dataset -> the model's input, and the groups that no split may divide
"""
