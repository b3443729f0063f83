"""`python -m csi_edge` lists the commands; `python -m csi_edge VERB ...` runs one."""

import sys

from csi_edge.cli.commands import COMMANDS


def main(arguments: list[str]) -> int:
    verb = arguments[0].removeprefix("csi-") if arguments else "--help"
    if verb in COMMANDS:
        return COMMANDS[verb](arguments[1:])
    if verb not in ("-h", "--help"):
        print(f"csi_edge: no command {verb!r}; choose from {', '.join(COMMANDS)}", file=sys.stderr)
        return 2
    for command in COMMANDS.values():
        print(f"csi-{command.verb:<9} {command.summary}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
