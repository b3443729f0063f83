"""Raspberry Pi wheels: cross-built on Debian without Docker, and tested under qemu-user."""
