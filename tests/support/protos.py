"""Compiles `.proto` files with protoc, as a caller's build would."""

import subprocess
import sys

from google.protobuf.message_factory import GetMessageClass

from skillway.typed import descriptors


def compile_protos(folder, *files, python=False):
    """Returns a pool of their types."""
    out = folder / "compiled.binpb"
    options = [f"-I{folder}", "--include_imports", f"--descriptor_set_out={out}"]
    options += [f"--python_out={folder}"] if python else []
    command = [sys.executable, "-m", "grpc_tools.protoc", *options, *map(str, files)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return descriptors.load(out.read_bytes())


class Stub:
    """What generated code gives: a callable for each method, and a class for each message."""

    def __init__(self, channel, service):
        for name, message in service.file.message_types_by_name.items():
            setattr(self, name, GetMessageClass(message))
        for method in service.methods:
            request, response = map(GetMessageClass, (method.input_type, method.output_type))
            sides = method.client_streaming, method.server_streaming
            make = getattr(channel, "_".join("stream" if each else "unary" for each in sides))
            path = f"/{service.full_name}/{method.name}"
            setattr(self, method.name, make(path, request.SerializeToString, response.FromString))
