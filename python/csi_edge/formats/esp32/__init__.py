"""The serial logs of ESP32 boards."""
