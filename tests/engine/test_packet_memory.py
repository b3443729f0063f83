import numpy as np
import pytest

from csi_edge._engine import Engine
from csi_edge.features.amplitude import SCALING_CODES
from tests.engine.random_stages import ISAS

RECEIVERS, PACKETS, WIDTH = 2, 70, 53


def first_stage(extra, threads, isa, **more):
    numbers = {"receivers": RECEIVERS, "packets": PACKETS, "subcarriers": WIDTH, "remove_gain": 1}
    numbers |= {"scaling": SCALING_CODES["log"], "phase_steps": extra == "phase_steps"}
    numbers |= {"first": 1, "width": 7, "count": 6}
    arrays = {"columns": np.arange(2, 50, dtype=np.float32)}
    if extra == "partners":
        arrays["partners"] = np.array([1, 0], np.float32)
    return Engine([("band_features", numbers | more, arrays)], threads, isa)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("extra", [None, "phase_steps", "partners"])
def test_remembering_packets_changes_no_bit(extra, threads, isa):
    rng = np.random.default_rng(0)
    plain, remembering = first_stage(extra, 1, isa), first_stage(extra, threads, isa, remembers=1)
    pairs = rng.integers(-900, 900, (RECEIVERS, 400, WIDTH, 2), np.int16)
    for rows in pairs, pairs.astype(np.float32).view(np.complex64)[..., 0], pairs @ [1, 1j]:
        ticks = np.arange(PACKETS)
        for hop in 0, 0, 1, 3, 17, PACKETS // 3, PACKETS // 3 + 1, -5, PACKETS:
            ticks = ticks + hop
            for order in ticks, ticks[::-1], rng.choice(ticks, PACKETS), ticks:
                window = rows.take(order, axis=1)[None]
                window[0, 1, rng.integers(PACKETS), rng.integers(2, 50)] += 1
                found, expected = (e.stage_outputs(window, [True]) for e in (remembering, plain))
                assert np.array_equal(found, expected)
