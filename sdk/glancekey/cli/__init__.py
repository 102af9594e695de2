"""The `glancekey` command. Exit 0 is success, 1 no match, and 2 bad input or any other fault."""

import argparse
import gc
import inspect
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from glancekey import __version__
from glancekey.basics.text import shown
from glancekey.cli import terminal
from glancekey.errors import Cancelled, GlancekeyError, LockedOut, NoMatch

# Only the module of the command that runs is imported: a cold login pays for nothing else.
COMMANDS = {
    "demo": ("glancekey.cli.demo:demo", "show the whole life of a key on generated eyes"),
    "enroll": ("glancekey.cli.enrolments:enroll", "enrol a user"),
    "verify": ("glancekey.cli.enrolments:verify", "check a user, and derive a key"),
    "rotate": ("glancekey.cli.enrolments:rotate", "replace a user's key, keeping their secrets"),
    "revoke": ("glancekey.cli.users:revoke", "destroy a user's enrolment"),
    "users": ("glancekey.cli.users:users", "list the enrolled users"),
    "add-look": ("glancekey.cli.enrolments:add_look", "let another look give the same key"),
    "change-pin": ("glancekey.cli.enrolments:change_pin", "change the PIN and keep the key"),
    "change-guard": ("glancekey.cli.enrolments:change_guard", "add, change or remove a guard"),
    "upgrade": ("glancekey.cli.enrolments:upgrade", "strengthen an old enrolment, keeping its key"),
    "recovery-code": ("glancekey.cli.enrolments:recovery_code", "issue a new recovery code"),
    "seal": ("glancekey.cli.secrets:seal", "store a secret under a user's key"),
    "unseal": ("glancekey.cli.secrets:unseal", "write a sealed secret to standard output"),
    "forget": ("glancekey.cli.secrets:forget", "delete a sealed secret"),
    "export-user": ("glancekey.cli.moving:export_user", "write one user to a file"),
    "import-user": ("glancekey.cli.moving:import_user", "take in a user from such a file"),
    "guard": ("glancekey.cli.guard:guard", "run and administer a guard server"),
    "daemon": ("glancekey.cli.daemon:daemon", "serve logins to the PAM module"),
    "login": ("glancekey.cli.login:login", "manage face login through the daemon"),
    "models": ("glancekey.cli.models:models", "download or list the face models"),
    "devices": ("glancekey.cli.machine:devices", "list the device profiles"),
    "doctor": ("glancekey.cli.machine:doctor", "say what this machine has"),
    "bench": ("glancekey.cli.bench:bench", "time the kernels and a login on this machine"),
    # The workstation tools are named here as text only; the SDK never imports them itself.
    "calibrate": ("glancekey_export.cli.calibrate:calibrate", "make a bundle from images"),
    "evaluate": ("glancekey_export.cli.evaluate:evaluate", "measure accept rate and security"),
    "import": ("glancekey_export.cli.export:import_model", "bring in an extractor of your own"),
    "export": ("glancekey_export.cli.export:export", "convert a bundle for a device"),
    "train": ("glancekey_export.cli.train:train", "train an extractor"),
    "instances": ("glancekey_export.cli.instances:instances", "add, list and audit backbones"),
}
_SPELLINGS = {"enrol": "enroll"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(shown(message))  # it may quote a file's name


def _choose(argv: Sequence[str]) -> str:
    listing = "\n".join(f"  {name:<15}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = _Parser(
        prog="glancekey",
        usage="glancekey COMMAND [options]",
        description=f"Keys from a face or an iris, with no stored template.\n\n{listing}",
        epilog="`glancekey COMMAND --help` describes a command.\n"
        "Exit status: 0 success, 1 no match or locked out, 2 bad input.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    first = [_SPELLINGS.get(word, word) for word in argv[:1]]
    return str(parser.parse_args(first or ["--help"]).command)


def _load_for_good(name: str) -> None:
    """A program's modules last until it exits, so the collector need not look through them while
    they load, or afterwards."""
    gc.disable()
    try:
        import_module(COMMANDS[name][0].partition(":")[0])
    finally:
        gc.freeze()
        gc.enable()


def _run(name: str, argv: Sequence[str], outcome: terminal.Outcome) -> None:
    module, function = COMMANDS[name][0].split(":")
    command = getattr(import_module(module), function)
    parser = _Parser(
        prog=f"glancekey {name}",
        description=inspect.getdoc(command),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or `--pin 1234` would be read as `--pin-fd 1234`
    )
    run = command(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    rest = [argument for argument in argv if argument != "--json"]
    nested = any(action.nargs == argparse.PARSER for action in parser._actions)
    args = parser.parse_args(rest) if nested else parser.parse_intermixed_args(rest)
    args.json, args.outcome = len(rest) < len(argv), outcome
    outcome.succeed(run(args))


def main(argv: Sequence[str] | None = None) -> int:
    terminal.open_closed_streams()
    words = sys.argv[1:] if argv is None else argv
    name = _choose(words)
    outcome = terminal.Outcome(name, as_json="--json" in words)
    try:
        if argv is None:
            _load_for_good(name)
        _run(name, words[1:], outcome)
    except KeyboardInterrupt:
        outcome.fail(Cancelled("interrupted"))
        return 130
    except (GlancekeyError, OSError) as error:
        outcome.fail(error)
        return 0 if outcome.stored else 1 if isinstance(error, NoMatch | LockedOut) else 2
    finally:
        if argv is not None:  # as the program, it keeps them held until it has exited
            outcome.restore_signals()
    return 0
