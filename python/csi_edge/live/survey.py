"""Looking at a signal without a model, as when the antennas are placed."""

from collections.abc import Sequence

from csi_edge.events.motion import meter_settings
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import MAX_WINDOW_SAMPLES, SHAPE_BANDS, InputSpec, SignalProfile
from csi_edge.live.links import LiveStream
from csi_edge.streams.mask import live_columns

_WINDOW_S = 10
_HIGHEST_RATE_HZ = 60  # more than a page can show


def survey_spec(receivers: Sequence[str], streams: Sequence[LiveStream]) -> InputSpec:
    """What a model of these streams might take, for all that draws or measures by a description."""
    rate_hz = float(min(max(round(streams[0].rate_hz or 1), 1), _HIGHEST_RATE_HZ))
    columns = live_columns([(each.info, each.queue.rows()[-64:]) for each in streams])
    width = len(streams[0].info.tones)
    packets = min(round(_WINDOW_S * rate_hz), MAX_WINDOW_SAMPLES // width // len(receivers))
    flat = (0.0,) * len(receivers) * min(SHAPE_BANDS, len(columns))
    profile = SignalProfile(meter_settings(columns, rate_hz, packets), None, (flat,), 0.0, None)
    features = FeatureSettings(columns)
    return InputSpec((), tuple(receivers), packets, width, rate_hz, features, scene=profile)
