"""The files of RoboFiSense and RoboMNIST."""
