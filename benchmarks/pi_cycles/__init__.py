"""Estimated Raspberry Pi cycles: blocks counted under qemu, and costed by llvm-mca."""
