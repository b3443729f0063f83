"""A real Mosquitto on loopback. Import the `mosquitto` fixture where it is needed."""

import getpass
import json
import queue
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from csi_edge.firmware_tools.mqtt import Broker

USER = "robot"


class Mosquitto:
    def __init__(self, program, folder, password, tls, may_subscribe):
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
            self._certify(folder)
            lines += [f"certfile {folder / 'server.pem'}", f"keyfile {folder / 'server.key'}"]
        if not may_subscribe:  # an acl_file grants every subscription, and withholds the messages
            plugins = Path("/usr/lib").glob("*/mosquitto_dynamic_security.so")
            plugin = next(plugins, None) or pytest.skip("Mosquitto has no dynamic security")
            access = {"defaultACLAccess": {"subscribe": False, "publishClientSend": True}}
            (folder / "access.json").write_text(json.dumps(access))
            lines += [f"plugin {plugin}", f"plugin_opt_config_file {folder / 'access.json'}"]
        self._configuration = folder / "mosquitto.conf"
        self._configuration.write_text("\n".join(lines) + "\n")
        self.start()

    def _certify(self, folder):
        """An authority without a key usage extension, as the mosquitto-tls manual page makes it."""
        new = ["req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        ca_key, request = folder / "ca.key", folder / "server.csr"
        authority = "-x509", "-extensions", "v3_ca", "-subj", "/CN=authority"
        self._run("openssl", *new, *authority, "-keyout", ca_key, "-out", self.ca_file)
        server = "-subj", "/CN=broker", "-keyout", folder / "server.key", "-out", request
        self._run("openssl", *new, *server)
        (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
        signer = "-CA", self.ca_file, "-CAkey", ca_key, "-CAcreateserial"
        signed = "-extfile", folder / "names", "-out", folder / "server.pem"
        self._run("openssl", "x509", "-req", "-in", request, *signer, *signed)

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
            client.tls_set_context(
                Broker("127.0.0.1", self.port, ca_file=self.ca_file).tls_context()
            )
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        return client


@pytest.fixture
def mosquitto(tmp_path_factory, program):
    """Call it to start a broker. With a password, the URL names the user but not the password."""
    started = []

    def start(password=None, tls=False, may_subscribe=True):
        started.append(
            Mosquitto(program, tmp_path_factory.mktemp("mosquitto"), password, tls, may_subscribe)
        )
        return started[-1]

    yield start
    for broker in started:
        broker.stop()
