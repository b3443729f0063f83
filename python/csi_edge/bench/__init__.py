"""Measuring a model on the device that runs it: latency, memory and loss against float."""
