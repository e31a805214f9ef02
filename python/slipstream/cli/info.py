"""slipstream info"""

import os
import platform
from pathlib import Path

from slipstream.cli import arguments, terminal
from slipstream.delegate import Delegate, library_path
from slipstream.errors import SlipstreamError
from slipstream.hosts import installed_hosts
from slipstream.text import count

_BACKENDS = ("CpuAcc", "CpuRef", "GpuAcc", "Nnapi")


def _is_available(backend: str) -> bool:
    try:
        Delegate({"backends": backend, "logging-severity": "fatal"})
    except SlipstreamError:
        return False
    return True


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {count(len(os.sched_getaffinity(0)), 'core')}"


def info(option: arguments.Option = None, as_json: arguments.Json = False) -> None:
    """Shows the version, library, instruction set, back ends and hosts."""
    report = Delegate(arguments.delegate_options(option)).report()
    hosts = {host.package: host.version for host in installed_hosts()}
    backends = {
        name: _processor() if name.startswith("Cpu") else "available" for name in filter(_is_available, _BACKENDS)
    }
    if as_json:
        terminal.print_json(
            version=report["version"],
            library=library_path(),
            isa=report["isa"],
            backends=backends,
            backend_order=report["backends"],
            hosts=hosts,
            python=platform.python_version(),
        )
        return
    facts = {
        "Slipstream": report["version"],
        "Library": library_path(),
        "Instruction set": report["isa"],
        "Back-end order": ", ".join(report["backends"]),
        **{f"  {name}": device for name, device in backends.items()},
        "Hosts": ", ".join(f"{name} {version}" for name, version in hosts.items())
        or "none; run: pip install ai-edge-litert",
        "Python": platform.python_version(),
    }
    for name, value in facts.items():
        terminal.say(terminal.styled(f"{name:17}", "bold"), value)
