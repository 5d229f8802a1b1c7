"""Runs the Triton server from NVIDIA's PyTriton wheel, on loopback.

Use the Python of the environment that has the wheel. Arguments are passed to `tritonserver`.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

site_packages, python_version = Path(sysconfig.get_path("purelib")), sysconfig.get_python_version()
server_directory = site_packages / "pytriton/tritonserver"
stub_directory = server_directory / "python_backend_stubs" / python_version
stub = stub_directory / "triton_python_backend_stub"
# Copies, because Triton rejects symbolic links.
for source, target in (
    (stub, server_directory / "backends/python" / stub.name),
    (Path(__file__).with_name("backend.py"), server_directory / "backends/onnxruntime/model.py"),
):
    if not target.exists() or target.read_bytes() != source.read_bytes():
        target.parent.mkdir(exist_ok=True)
        shutil.copy(source, target)

# The wheel's own libpython crashes with the standard library of another patch release.
libpython = Path(sysconfig.get_config_var("LIBDIR"), f"libpython{python_version}.so.1.0")
if not libpython.exists():
    sys.exit(f"Triton needs {libpython}: install this Python's shared library")
bundled_pattern = f"nvidia_pytriton.libs/libpython3-*.{sys.version_info.minor}.so.1.0"
for bundled_libpython in site_packages.glob(bundled_pattern):
    if not bundled_libpython.is_symlink():
        bundled_libpython.unlink()
        bundled_libpython.symlink_to(libpython)

# The backend finds its Python on PATH, and ignores PYTHONPATH.
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
os.environ["LD_LIBRARY_PATH"] = f"{sys.base_prefix}/lib"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
executable = server_directory / "bin/tritonserver"
os.execv(
    executable,
    [
        executable,
        f"--backend-directory={server_directory / 'backends'}",
        "--disable-auto-complete-config",
        "--allow-gpu-metrics=false",
        *(f"--{service}-address=127.0.0.1" for service in ("http", "grpc", "metrics")),
        *sys.argv[1:],
    ],
)
