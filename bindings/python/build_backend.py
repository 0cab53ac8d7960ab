"""The package's build backend (PEP 517): CMake builds the library, and this makes the archives.

The setting `cmake-args`, or else the variable CMAKE_ARGS, has further arguments for CMake.
"""

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# An sdist has this file at its top, and the project in a folder beside it.
PROJECT = HERE / 'project' if (HERE / 'project').is_dir() else HERE.parents[1]
# The oldest Python whose stable ABI has the buffer protocol.
TAG = 'cp311-abi3-' + re.sub(r'\W', '_', sysconfig.get_platform())


def _build(folder: Path, settings: dict[str, Any]) -> None:
    if shutil.which('cmake') is None:
        raise SystemExit('parcelport: the build needs CMake 3.21 or later, and found no cmake')
    generator = ['-GNinja'] if shutil.which('ninja') and 'CMAKE_GENERATOR' not in os.environ else []
    arguments = shlex.split(settings.get('cmake-args', os.environ.get('CMAKE_ARGS', '')))
    jobs = os.environ.get('CMAKE_BUILD_PARALLEL_LEVEL') or str(len(os.sched_getaffinity(0)))
    for command in (['-S', str(PROJECT), '-B', str(folder), *generator, '-DBUILD_TESTING=OFF',
                     '-DPARCELPORT_PYTHON=ON', f'-DPython3_EXECUTABLE={sys.executable}',
                     *arguments],
                    ['--build', str(folder), '--target', 'python_package', '--parallel', jobs]):
        if subprocess.run(['cmake', *command]).returncode != 0:
            raise SystemExit('parcelport: the build failed; docs/start/installing.md lists what '
                             'it needs')


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b'=').decode()
    return f'{name},sha256={digest},{len(content)}\n'


def pack_wheel(build: Path, wheel_directory: str) -> str:
    """Makes the wheel of a build tree, and returns the wheel's name."""
    site = build / 'python'
    (info,) = site.glob('*.dist-info')
    files = {str(path.relative_to(site)): path.read_bytes() for path in sorted(site.rglob('*'))
             if path.is_file() and '__pycache__' not in path.parts}
    pprun = f'{info.stem}.data/scripts/pprun'
    files[pprun] = (build / 'bin/pprun').read_bytes()
    files[f'{info.name}/WHEEL'] = (f'Wheel-Version: 1.0\nGenerator: parcelport\n'
                                   f'Root-Is-Purelib: false\nTag: {TAG}\n').encode()
    record = f'{info.name}/RECORD'
    files[record] = (''.join(map(_record_line, files, files.values())) + f'{record},,\n').encode()

    name = f'{info.stem}-{TAG}.whl'
    with zipfile.ZipFile(Path(wheel_directory, name), 'w') as wheel:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if path == pprun else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return name


def build_wheel(wheel_directory: str, config_settings: dict[str, Any] | None = None,
                metadata_directory: str | None = None) -> str:
    with tempfile.TemporaryDirectory(prefix='parcelport-build-') as folder:
        _build(Path(folder), config_settings or {})
        return pack_wheel(Path(folder), wheel_directory)


def _metadata() -> tuple[str, str]:
    """The version, and the text of METADATA.in as CMake would fill it in."""
    found = re.search(r'project\(parcelport VERSION (\S+).*?DESCRIPTION "(.*?)"',
                      (PROJECT / 'CMakeLists.txt').read_text(), re.S)
    assert found
    text = (HERE / 'METADATA.in').read_text()
    return found[1], text.replace('@PROJECT_VERSION@', found[1]).replace('@PROJECT_DESCRIPTION@',
                                                                         found[2])


def build_sdist(sdist_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    version, metadata = _metadata()
    top = f'parcelport-{version}'

    def is_source(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if entry.name.endswith('__pycache__') else entry

    with tarfile.open(Path(sdist_directory, f'{top}.tar.gz'), 'w:gz') as sdist, \
            tempfile.NamedTemporaryFile('w') as package_info:
        package_info.write(metadata)
        package_info.flush()
        os.chmod(package_info.name, 0o644)
        sdist.add(package_info.name, f'{top}/PKG-INFO')
        for name in 'pyproject.toml', 'build_backend.py', 'METADATA.in':
            sdist.add(HERE / name, f'{top}/{name}')
        for path in sorted(PROJECT.iterdir()):
            if not path.name.startswith(('.', 'build')) and path.name != 'tests':
                sdist.add(path, f'{top}/project/{path.name}', filter=is_source)
    return f'{top}.tar.gz'
