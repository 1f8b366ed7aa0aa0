"""Calls the example, with Skillway's client and then with a stock gRPC one."""

import json

import grpc

from skillway import Client
from skillway.v1 import router_pb2, router_pb2_grpc

with Client() as client, client.stream("total", {"texts": ["one two", "three"]}) as stream:
    for event in stream:
        print(event.kind, event.data)
    print(stream.reply.output)

with grpc.insecure_channel(client.address) as channel:
    request = router_pb2.InvokeRequest(target="word_count", input_json=json.dumps({"text": "hi"}))
    response = router_pb2_grpc.RouterStub(channel).Invoke(request, timeout=5)
    print(response.output_json, "from", response.served_by, response.version)
