"""Overrides, for the files that do not tell."""

from dataclasses import dataclass

from csi_edge.errors import InputError

CHIPS = ("4339", "43455c0", "4358", "4366c0")


@dataclass(frozen=True)
class ReadOptions:
    chip: str | None = None  # Nexmon: decides how samples are encoded
    rate_hz: float | None = None  # gives times to packets that have none
    axes: str | None = None  # a letter per matrix axis: time, subcarrier, receiver, complex pair
    variable: str | None = None  # the array of an npz or mat file, or the columns of a CSV

    def __post_init__(self) -> None:
        if self.chip is not None:
            chip = str(self.chip).lower().removeprefix("bcm")
            if chip not in CHIPS:
                raise InputError(f"unknown chip {self.chip!r}; the chips are {', '.join(CHIPS)}")
            object.__setattr__(self, "chip", chip)
        if self.rate_hz is not None and not 0.01 <= self.rate_hz <= 1e6:
            raise InputError(f"the packet rate must be 0.01 to 1000000 Hz, not {self.rate_hz}")
        if self.axes is not None:
            axes = self.axes.lower()
            if "".join(sorted(axes.replace("r", ""))) not in ("st", "cst"):
                raise InputError(
                    f"axes {self.axes!r} must name each axis by a letter, such as ts, st or rts: "
                    "t for time, s for subcarrier, r for receiver, c for real and imaginary part"
                )
            object.__setattr__(self, "axes", axes)
