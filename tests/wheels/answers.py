"""Several commands in one process, since starting Python under qemu takes longer than most of them.

python -m tests.wheels.answers '{"NAME": ["VERB", "ARGUMENT", ...], ...}'
"""

import io
import json
import sys
from contextlib import redirect_stdout

from csi_edge.cli.commands import COMMANDS


def answers(jobs):
    """What each command line prints with --json."""
    found = {}
    for name, (verb, *arguments) in jobs.items():
        with redirect_stdout(io.StringIO()) as printed:
            status = COMMANDS[verb]([*arguments, "--json"])
        assert status == 0, (name, printed.getvalue())
        found[name] = json.loads(printed.getvalue())
    return found


if __name__ == "__main__":
    print(json.dumps(answers(json.loads(sys.argv[1]))))
