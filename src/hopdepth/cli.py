"""The `hopdepth` command."""

import argparse
import os
import sys
from importlib.metadata import version
from pathlib import Path

from hopdepth.errors import HopdepthError, suggest
from hopdepth.locations import WORKFLOW

PRESETS = ("default", "smoke", "cpu", "paper")
_FOLDER_CONFIG = Path("config.yaml")


def main(argv: list[str] | None = None) -> None:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    if rest and args.command is not _run:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        args.command(args, rest)
    except HopdepthError as error:
        sys.exit(f"Error: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hopdepth", description="Does a transformer use more of its layers for harder problems?"
    )
    parser.add_argument("--version", action="version", version=version("hopdepth"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    configured = argparse.ArgumentParser(add_help=False)
    configured.add_argument("--preset", default="default", metavar="NAME", help=", ".join(PRESETS))
    configured.add_argument(
        "--configfile",
        "--configfiles",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="FILE",
        help="settings to lay over the preset, and over ./config.yaml if there is one",
    )

    run = commands.add_parser(
        "run",
        parents=[configured],
        allow_abbrev=False,
        usage="hopdepth run [TARGET ...] [--preset NAME] [snakemake options]",
        help="run the study in the current folder",
        description="Targets and any other options go to Snakemake; -n shows what would run.",
    )
    run.add_argument("--profile", action="append", default=[], help="slurm, or a Snakemake profile of your own")
    run.set_defaults(command=_run)

    estimate = commands.add_parser("estimate", parents=[configured], help="say what a run will need")
    estimate.set_defaults(command=_estimate)
    return parser


def _config_files(args: argparse.Namespace) -> list[Path]:
    if args.preset not in PRESETS:
        raise HopdepthError(f"Unknown preset '{args.preset}'. {suggest(args.preset, PRESETS)}")
    preset = [] if args.preset == "default" else [WORKFLOW / "config" / f"{args.preset}.yaml"]
    return [*preset, *([_FOLDER_CONFIG] if _FOLDER_CONFIG.is_file() else []), *args.configfile]


def _run(args: argparse.Namespace, rest: list[str]) -> None:
    from hopdepth.study.locks import clear_abandoned_lock, forget_runs
    from hopdepth.study.settings import read_overrides

    files = _config_files(args)
    read_overrides(files)  # Snakemake's own complaints about a file name no cause
    if "--unlock" in rest:
        forget_runs()
    else:
        clear_abandoned_lock()
    command = [sys.executable, "-P", "-m", "snakemake", f"--snakefile={WORKFLOW / 'Snakefile'}"]
    if not args.profile and not any(word.startswith(("--executor", "-e", "-j", "--jobs")) for word in rest):
        command.append("--cores=all")
    for profile in args.profile:
        packaged = WORKFLOW / "profiles" / profile
        command.append(f"--profile={packaged if profile == 'slurm' and not Path(profile).exists() else profile}")
    command += [*rest, *(["--configfile", *map(str, files)] if files else [])]
    # Becoming Snakemake leaves one process to signal, and its exit status is ours.
    os.execv(sys.executable, command)


def _estimate(args: argparse.Namespace, _: list[str]) -> None:
    from hopdepth.study.estimate import estimate
    from hopdepth.study.plan import Study
    from hopdepth.study.settings import read_overrides

    print(estimate(Study(read_overrides(_config_files(args)))))
