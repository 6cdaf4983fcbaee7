"""The versions of the software that a result depends on, to be stored with it."""

from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata

# ONNX Runtime is published under one name for each kind of accelerator.
_ONNX_BUILDS = ("", "-gpu", "-openvino", "-qnn", "-directml", "-rocm", "-migraphx")
_PACKAGES = ("edgenavi", "torch", *(f"onnxruntime{build}" for build in _ONNX_BUILDS))


def installed_versions() -> dict[str, str]:
    """Returns the version of each of those packages that is installed, without importing any."""
    versions = {}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def describe_versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in versions.items()) or "not recorded"
