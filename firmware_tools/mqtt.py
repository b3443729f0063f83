"""One connection to an MQTT broker, which never blocks its caller and always comes back."""

import os
import ssl
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from csi_edge.errors import CsiWarning, InputError, needs_extra

PASSWORD_VARIABLE = "CSI_EDGE_MQTT_PASSWORD"
DEFAULT_PREFIX = "csi-edge"
MAX_QUEUED = 1000  # messages that wait for the broker
KEEPALIVE_S = 10
RETRY_S = (1, 8)  # the first and the longest wait
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    prefix: str = DEFAULT_PREFIX
    tls: bool = False
    ca_file: Path | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, ca_file: Path | None = None) -> Self:
        """`mqtt[s]://[user[:password]@]host[:port][/prefix]`; messages never quote the URL."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"mqtt://{url.strip()}")
            host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            valid = parts.scheme in _PORTS and host.encode("idna") and "@" not in parts.path
        except (ValueError, KeyError):
            valid = False
        if not valid or "#" in url or "?" in url:
            raise InputError(
                "the MQTT address is not mqtt[s]://[user:password@]host[:port][/topic]; "
                "in a password, write / ? # as %2F %3F %23"
            )
        prefix = unquote(parts.path).strip("/") or DEFAULT_PREFIX
        if "+" in prefix or "#" in prefix or not prefix.isprintable():
            raise InputError(f"the MQTT topic {prefix!r} has a wildcard or a control character")
        if ca_file and parts.scheme != "mqtts":
            raise InputError(f"{ca_file}: a certificate needs an mqtts:// address")
        user = unquote(parts.username or "") or None
        password = unquote(parts.password or "") or os.environ.get(PASSWORD_VARIABLE)
        return cls(host, port, prefix, parts.scheme == "mqtts", ca_file, user, password)

    def __str__(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{self.host}:{self.port}"

    def check_usable(self) -> None:
        """Raises if the MQTT library is missing, or if TLS cannot be set up."""
        with needs_extra("live"):
            import paho.mqtt.enums  # noqa: F401  (paho 1 lacks it)
        if self.tls:
            self.tls_context()

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"{self.ca_file}: not a PEM certificate: {error.strerror}") from error
        # Python 3.13's strict mode refuses an authority without a key usage extension, which is
        # how Mosquitto's manual makes one. Chain, dates and host name are still checked.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


class Connection:
    """Topics are relative to the broker's prefix.

    `status_topic` holds a retained `online` or `offline`, the latter also after a crash.
    `subscribe` is a topic and a function for its messages, which runs on the network thread.
    Retained messages are not passed on: they are old news.
    """

    def __init__(
        self,
        broker: Broker,
        status_topic: str | None = None,
        subscribe: tuple[str, Callable[[bytes], object]] | None = None,
    ) -> None:
        with needs_extra("live"):
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion

        self.dropped = 0
        self._broker, self._status_topic, self._subscribe = broker, status_topic, subscribe
        self.problem = ""  # why the broker cannot be reached, once an attempt has failed
        self.is_refused = False  # the broker answers, but denies the login or the subscription
        self._ready = threading.Event()
        self._answered = threading.Event()
        self._subscription_id: int | None = None
        self._closing = False
        self._unwritten = 0
        self._states: dict[str, str] = {}
        self._states_lock = threading.Lock()
        # We choose a client id, and keep it when we reconnect, so that the broker drops our dead
        # connection. Otherwise that connection's last will, `offline`, would follow the new
        # `online`. Every broker accepts an id of 23 letters and digits.
        self._client = client = Client(CallbackAPIVersion.VERSION2, f"csiedge{os.urandom(8).hex()}")
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls_context())
        if status_topic:
            client.will_set(self._topic(status_topic), "offline", qos=1, retain=True)
        client.max_queued_messages_set(MAX_QUEUED)
        client.reconnect_delay_set(*RETRY_S)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_connect_fail = lambda *_: self._report(_failure())
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        client.connect_async(broker.host, broker.port, KEEPALIVE_S)
        client.loop_start()

    @property
    def connected(self) -> bool:
        return self._ready.is_set()

    def wait_connected(self, timeout_s: float) -> bool:
        """Ends early when the broker refuses."""
        self._answered.wait(timeout_s)
        return self.connected

    def publish(self, topic: str, text: str, qos: int = 1, retain: bool = False) -> None:
        """QoS 1 waits for the broker in a bounded queue; QoS 0 is sent soon or not at all."""
        from paho.mqtt.client import MQTT_ERR_NO_CONN, MQTT_ERR_SUCCESS

        if qos == 0 and not self._has_room():
            self.dropped += 1
            return
        status = self._client.publish(self._topic(topic), text, qos, retain).rc
        if status != MQTT_ERR_SUCCESS and not (qos and status == MQTT_ERR_NO_CONN):
            self.dropped += 1

    def set_state(self, topic: str, text: str, absolute: bool = False) -> None:
        """A retained value. It is sent again on each connection: a broker may forget it."""
        topic = topic if absolute else self._topic(topic)
        with self._states_lock:
            self._states[topic] = text
            self._client.publish(topic, text, qos=0, retain=True)

    def _has_room(self) -> bool:
        """paho does not bound QoS 0, so count what is published while its buffer is not empty."""
        self._unwritten = self._unwritten + 1 if self._client.want_write() else 0
        return self.connected and self._unwritten < MAX_QUEUED

    def close(self) -> None:
        with self._states_lock:
            self._closing = True
        if self.connected and self._status_topic:
            farewell = self._client.publish(self._topic(self._status_topic), "offline", 1, True)
            with suppress(ValueError, RuntimeError):  # the queue is full, or the broker just left
                farewell.wait_for_publish(timeout=1)
        self._client.disconnect()
        # A broker that has stopped reading would hold `loop_stop` until the keep-alive runs out.
        stopper = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopper.start()
        stopper.join(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _topic(self, topic: str) -> str:
        return f"{self._broker.prefix}/{topic}"

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._refuse(f"the broker refuses us: {reason}; trying again")
            return
        if self._subscribe:
            _, self._subscription_id = client.subscribe(self._topic(self._subscribe[0]), qos=1)
        else:
            self._become_ready()

    def _on_subscribe(self, _client: Any, _data: Any, number: int, reasons: Any, _: Any) -> None:
        if not self._subscribe or number != self._subscription_id:
            return
        if reasons[0].is_failure:
            topic = self._topic(self._subscribe[0])
            self._refuse(f"the broker does not let us subscribe to {topic}; check its access rules")
        else:
            self._become_ready()

    def _become_ready(self) -> None:
        """Publishes the retained states, and `online`. It is called once the subscription stands,
        so a client that sees `online` knows that its commands will be received."""
        with self._states_lock:
            for topic, text in self._states.items():
                self._client.publish(topic, text, qos=0, retain=True)
        if self._status_topic:
            self._client.subscribe(self._topic(self._status_topic))
            self._say_online(self._status_topic)
        self.problem, self.is_refused = "", False
        self._ready.set()
        self._answered.set()

    def _say_online(self, topic: str) -> None:
        with self._states_lock:
            if not self._closing:
                self._client.publish(self._topic(topic), "online", qos=0, retain=True)

    def _on_disconnect(self, *_: Any) -> None:
        self._ready.clear()
        if not self.is_refused:
            self._answered.clear()
            self._report("the connection was lost; trying again")

    def _on_message(self, _client: Any, _data: Any, message: Any) -> None:
        if message.retain:
            return
        if self._status_topic and message.topic == self._topic(self._status_topic):
            # This `offline` is the last will of an earlier process, which arrived after our
            # `online`.
            if message.payload == b"offline":
                self._say_online(self._status_topic)
        elif self._subscribe:
            self._subscribe[1](message.payload)

    def _refuse(self, problem: str) -> None:
        self._report(problem)
        self.is_refused = True
        self._answered.set()

    def _report(self, problem: str) -> None:
        if problem != self.problem and not self._closing:
            warnings.warn(f"{self._broker}: {problem}", CsiWarning, stacklevel=1)
        self.problem = problem


def _failure() -> str:
    """paho calls back from its exception handler, but does not pass the exception."""
    error = sys.exception()
    return f"cannot connect: {getattr(error, 'strerror', None) or error}; trying again"
