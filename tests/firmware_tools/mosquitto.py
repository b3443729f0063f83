"""A real Mosquitto on loopback. Import the `mosquitto` fixture where it is needed."""

import getpass
import queue
import socket
import subprocess
import threading
import time

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

USER = "robot"


class Mosquitto:
    def __init__(self, program, folder, password, tls):
        self._program = program
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"{'mqtts' if tls else 'mqtt'}://{f'{USER}@' if password else ''}"
        self.url += f"127.0.0.1:{self.port}"
        self.ca_file = folder / "certificate.pem" if tls else None
        self._password, self._clients, self._process = password, [], None
        lines = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}"]
        lines.append(f"allow_anonymous {'false' if password else 'true'}")
        if password:
            self._run("mosquitto_passwd", "-c", "-b", folder / "passwords", USER, password)
            lines.append(f"password_file {folder / 'passwords'}")
        if tls:
            request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
            files = "-keyout", folder / "key.pem", "-out", self.ca_file
            self._run("openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files)
            lines += [f"certfile {self.ca_file}", f"keyfile {folder / 'key.pem'}"]
        self._configuration = folder / "mosquitto.conf"
        self._configuration.write_text("\n".join(lines) + "\n")
        self.start()

    def _run(self, name, *arguments):
        subprocess.run([self._program(name), *arguments], check=True, capture_output=True)

    def start(self):
        command = [self._program("mosquitto"), "-c", self._configuration]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        for _ in range(1000):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            assert self._process.poll() is None, "mosquitto did not start"
            time.sleep(0.01)
        raise TimeoutError("mosquitto does not listen")

    def signal(self, number):
        self._process.send_signal(number)

    def stop(self):
        self._process.kill()
        self._process.wait()
        while self._clients:
            self._clients.pop().disconnect()

    def listen(self, topic):
        """A queue of (topic, text), subscribed on return."""
        messages, subscribed = queue.Queue(), threading.Event()
        client = self._client()
        client.on_message = lambda _, __, m: messages.put((m.topic, m.payload.decode()))
        client.on_subscribe = lambda *_: subscribed.set()
        client.subscribe(topic, qos=1)
        assert subscribed.wait(10)
        return messages

    def publish(self, topic, text, retain=False):
        self._client().publish(topic, text, qos=1, retain=retain).wait_for_publish(10)

    def _client(self):
        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        if self._password:
            client.username_pw_set(USER, self._password)
        if self.ca_file:
            client.tls_set(str(self.ca_file))
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        return client


@pytest.fixture
def mosquitto(tmp_path_factory, program):
    """Call it to start a broker. With a password, the URL names the user but not the password."""
    started = []

    def start(password=None, tls=False):
        started.append(Mosquitto(program, tmp_path_factory.mktemp("mosquitto"), password, tls))
        return started[-1]

    yield start
    for broker in started:
        broker.stop()
