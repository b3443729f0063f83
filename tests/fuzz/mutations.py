"""Seeded damage. CSI_EDGE_FUZZ_INPUTS raises the number of inputs."""

import os
import random

INPUTS = int(os.environ.get("CSI_EDGE_FUZZ_INPUTS", 300))
PIECES = [b"\0", b"\xff" * 4, b"\n", b",", b";", b'"', b"-", b"[", b"]", b"nan", b"1e99", b"9" * 25]


def mutations(content):
    generator = random.Random(0)
    for _ in range(INPUTS):
        changed = bytearray(content)
        for _ in range(generator.randint(1, 3)):
            at, other = (generator.randrange(len(changed) + 1) for _ in range(2))
            piece = generator.choice(
                [b"", generator.randbytes(1), generator.choice(PIECES), changed[other : other + 9]]
            )
            changed[at : at + generator.choice([0, 1, len(piece), len(piece), 9])] = piece
        yield bytes(changed)
