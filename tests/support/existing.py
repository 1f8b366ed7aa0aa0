"""A gRPC service that has never heard of Skillway. Its conduct comes from a file or its input."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

OPTIONS = json.loads(sys.argv[1])
HOME, NAME = Path(OPTIONS["home"]), OPTIONS["name"]
POOL = descriptor_pool.DescriptorPool()
for file in descriptor_pb2.FileDescriptorSet.FromString(
    (HOME / "compiled.binpb").read_bytes()
).file:
    POOL.Add(file)
Note = message_factory.GetMessageClass(POOL.FindMessageTypeByName("shop.Note"))
JOURNAL = os.open(HOME / "journal", os.O_WRONLY | os.O_APPEND)


def note(what, tag, **facts):
    os.write(
        JOURNAL, json.dumps({"what": what, "tag": tag, **facts}, default=bytes.hex).encode() + b"\n"
    )


def begin(request, context):
    metadata = context.invocation_metadata()
    note("began", request.tag, metadata=metadata, remaining=context.time_remaining())
    if echoed := [each for each in metadata if each.key.startswith("echo")]:
        context.send_initial_metadata(echoed)
        context.set_trailing_metadata(echoed)


def act(request, context):
    do = request.do or (HOME / "conduct").read_text()
    if do == "hang":
        while context.is_active():
            time.sleep(0.01)
        note("cancelled", request.tag)
    if do.isupper():
        if request.details:
            context.set_trailing_metadata([("grpc-status-details-bin", request.details)])
        context.abort(grpc.StatusCode[do], request.text or "as asked")
    return Note(text=request.text, data=request.data, tag=OPTIONS["label"])


def one(request, context):
    begin(request, context)
    return act(request, context)


def download(request, context):
    begin(request, context)
    for number in range(request.count):
        yield Note(count=number, data=request.data, tag=OPTIONS["label"])
    act(request, context)


def upload(requests, context):
    texts = [act(request, context).text for request in requests]
    return Note(text=" ".join(texts), tag=OPTIONS["label"])


def chat(requests, context):
    context.send_initial_metadata([("greeting", "first")])
    return (act(request, context) for request in requests)


codec = Note.FromString, Note.SerializeToString
handlers = {
    "Look": grpc.unary_unary_rpc_method_handler(one, *codec),
    "Buy": grpc.unary_unary_rpc_method_handler(one, *codec),
    "Download": grpc.unary_stream_rpc_method_handler(download, *codec),
    "Upload": grpc.stream_unary_rpc_method_handler(upload, *codec),
    "Chat": grpc.stream_stream_rpc_method_handler(chat, *codec),
}
server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.max_receive_message_length", -1)])
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(NAME, handlers)])
if not OPTIONS["bare"]:
    reflection.enable_server_reflection([NAME], server, POOL)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
if folder := OPTIONS["tls"]:
    pair = tuple(Path(folder, name).read_bytes() for name in ("tls.key", "tls.crt"))
    server.add_secure_port(OPTIONS["address"], grpc.ssl_server_credentials([pair]))
else:
    server.add_insecure_port(OPTIONS["address"])
server.start()
server.wait_for_termination()
