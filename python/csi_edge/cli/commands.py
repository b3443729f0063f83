"""The table of commands, and the conventions that all of them share.

A command's module provides `EXAMPLE`, `add_arguments(parser)` and `run(args) -> exit status`.
It imports NumPy, PyTorch and the like inside `run`, so that `--help` answers at once.
"""

import argparse
import io
import os
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import NamedTuple, NoReturn

from csi_edge.cli.output import printable
from csi_edge.errors import CsiWarning, InputError, MissingExtraError

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141
HELP_WIDTH = 80  # asking the terminal would import shutil on every start


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see {self.prog} --help)\n")


class Command(NamedTuple):
    verb: str
    summary: str

    def __call__(self, arguments: list[str] | None = None) -> int:
        module = import_module(f"csi_edge.cli.{self.verb}")
        parser = _Parser(
            prog=f"csi-{self.verb}",
            description=self.summary,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=HELP_WIDTH),
        )
        module.add_arguments(parser)
        args = parser.parse_args(arguments)
        args.arguments = list(sys.argv[1:] if arguments is None else arguments)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # labels under any locale
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", CsiWarning)
                warnings.showwarning = lambda message, *_, **__: self._say(f"warning: {message}")
                status = int(module.run(args))
            sys.stdout.flush()
            return status
        except (InputError, MissingExtraError) as error:
            self._say(error)
        except BrokenPipeError:
            # Python flushes stdout again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return BROKEN_PIPE
        except OSError as error:
            self._say(f"{error.filename}: {error.strerror}" if error.filename else error)
        except MemoryError:
            self._say("out of memory")
        except KeyboardInterrupt:
            self._say("interrupted")
            return INTERRUPTED
        return BAD_INPUT

    def _say(self, message: object) -> None:
        print(f"csi-{self.verb}:", *map(printable, str(message).splitlines()), file=sys.stderr)


simulate = Command("simulate", "Simulate a labelled data set of a robot arm, as Nexmon pcaps.")
info = Command("info", "Tell what a capture, a data set, a model or a history holds.")
teach = Command("teach", "Find the motions that repeat in unlabelled recordings, to follow them.")
train = Command("train", "Train a model on labelled recordings.")
evaluate = Command("eval", "Cross-validate and compare models.")
export = Command("export", "Write a run as a model file, and check it against the float model.")
bench = Command("bench", "Measure a model's latency and accuracy on this device.")
predict = Command("predict", "Label recordings with a model.")
setup = Command("setup", "Put a Pi's radio into CSI capture, or undo that.")
doctor = Command("doctor", "Find out why a Pi or an ESP32 captures no CSI.")
traffic = Command("traffic", "Send paced datagrams, so that there are frames to measure.")
record = Command("record", "Record labelled takes, or one long capture, as pcap files.")
relay = Command("relay", "Forward a Pi's or an ESP32's CSI packets to another host.")
replay = Command("replay", "Play captures to a host as a relay would.")
live = Command("live", "Recognise motions as the packets arrive.")

COMMANDS = {command.verb: command for command in globals().values() if isinstance(command, Command)}
