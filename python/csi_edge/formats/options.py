"""Overrides, for the files that do not tell."""

from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.errors import InputError
from csi_edge.formats.limits import MAX_RECEIVERS

CHIPS = ("4339", "43455c0", "4358", "4366c0")
PAIRS = ("real-imag", "imag-real", "amplitude-phase", "amplitude-degrees")
VALUES = ("amplitude", "db", *PAIRS)
ROLES = (
    *("csi", "phase", "phase_deg", "phase_rad", "real", "imag"),
    *("time", "time_s", "time_ms", "time_us", "time_ns"),
    *("rssi", "transmitter", "receiver", "subcarrier", "label", "skip"),
)


class StackPlace(NamedTuple):
    """Which example of a stack to read."""

    number: int
    total: int
    variable: str | None


@dataclass(frozen=True)
class ReadOptions:
    chip: str | None = None  # Nexmon: decides how samples are encoded
    rate_hz: float | None = None  # gives times to packets that have none
    axes: str | None = None  # a letter per matrix axis: time, subcarrier, receiver, complex pair
    variable: str | None = None  # the array of an npz or mat file, or the columns of a CSV
    values: str | None = None  # what the numbers are: one of VALUES
    columns: str | None = None  # ROLE=COLUMN,... of a table, by name, number or range of numbers
    antennas: int | None = None  # how many lie one after the other along the subcarrier axis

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
            if "".join(sorted(axes.replace("r", ""))) not in ("st", "cst", "est", "cest"):
                raise InputError(
                    f"axes {self.axes!r} must name each axis by a letter, such as ts, st or rts: "
                    "t for time, s for subcarrier, r for receiver, e for example, c for real and "
                    "imaginary part"
                )
            object.__setattr__(self, "axes", axes)
        if self.values is not None:
            if self.values.lower() not in VALUES:
                raise InputError(f"--values takes {', '.join(VALUES)}, not {self.values!r}")
            object.__setattr__(self, "values", self.values.lower())
        if self.antennas is not None and not 1 <= self.antennas <= MAX_RECEIVERS:
            raise InputError(f"--antennas takes 1 to {MAX_RECEIVERS}, not {self.antennas}")
        self.column_roles()

    def column_roles(self) -> list[tuple[str, str]]:
        """Each role that `columns` states, with the column or columns that have it."""
        items = [item.partition("=") for item in self.columns.split(",")] if self.columns else []
        roles = [(role.strip().lower(), which.strip()) for role, _, which in items]
        if not all(role in ROLES and which for role, which in roles):
            raise InputError(
                f"--columns takes ROLE=COLUMN, as in time=1,csi=2-91, not {self.columns!r}; "
                f"the roles are {', '.join(ROLES)}"
            )
        return roles
