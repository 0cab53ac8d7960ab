"""Says what the figures were measured on."""

import os
import platform
import re
from pathlib import Path


def processor() -> str:
    first = Path('/proc/cpuinfo').read_text().split('\n\n')[0]
    facts: dict[str, str] = dict(re.findall(r'^(.*?)\s*: (.*)', first, re.MULTILINE))
    # A hypervisor often hides all of the name but the brand.
    details = [f'{key} {facts[key]}' for key in ('cpu family', 'model') if key in facts]
    if 'hypervisor' in facts.get('flags', '').split():
        details.append('in a virtual machine')
    name = facts.get('model name', platform.machine())
    return f'{name} ({", ".join(details)})' if details else name


def compiler(build: Path) -> list[str]:
    files = build.glob('CMakeFiles/*/CMakeCCompiler.cmake')
    return [' '.join(re.findall(r'CMAKE_C_COMPILER_(?:ID|VERSION) "(.*)"', file.read_text()))
            .replace('GNU', 'gcc') for file in files][:1]


def describe(build: Path) -> str:
    memory = os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE')
    congestion = Path('/proc/sys/net/ipv4/tcp_congestion_control').read_text().strip()
    return ', '.join([f'{len(os.sched_getaffinity(0))} cores of {processor()}',
                      f'{memory / (1 << 30):.0f} GiB',
                      platform.freedesktop_os_release()['PRETTY_NAME'],
                      f'TCP with {congestion}', *compiler(build)])
