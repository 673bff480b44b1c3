"""Compiles a .proto file."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc_tools
from google.protobuf.descriptor_pb2 import FileDescriptorSet


def protoc(path: Path, roots: Sequence[Path], compiled: Sequence[Any] = ()) -> tuple[list[Any], str]:
    """The file's descriptor after those of its imports, or else none and the compiler's errors.

    Imports are looked for under `roots`, among Protobuf's own, and among the descriptors in `compiled`.
    """
    roots = list(dict.fromkeys([*roots, Path(grpc_tools.__file__).parent / "_proto"]))
    with TemporaryDirectory() as folder:
        output, known = Path(folder, "descriptors"), Path(folder, "known")
        options = [f"--descriptor_set_out={output}", "--include_imports", "--include_source_info"]
        if compiled:
            known.write_bytes(FileDescriptorSet(file=compiled).SerializeToString())
            options.append(f"--descriptor_set_in={known}")
        # In a process of its own, since the compiler writes its errors straight to the standard error stream.
        command = [sys.executable, "-m", "grpc_tools.protoc", *(f"-I{root}" for root in roots), *options, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        return ([] if done.returncode else list(FileDescriptorSet.FromString(output.read_bytes()).file)), done.stderr
