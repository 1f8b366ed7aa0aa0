"""A skill as another language would write it: `Describe`, `Invoke` and health, with no SDK."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from skillway.v1 import contract_pb2, service_pb2, service_pb2_grpc


class Foreign(service_pb2_grpc.ServiceServicer):
    def Describe(self, request, context):
        contract = contract_pb2.Contract(
            **{
                "name": "foreign",
                "version": "1.3",
                "output_schema_json": json.dumps({"properties": {"n": {"type": "integer"}}}),
                **json.loads(sys.argv[2]),
            }
        )
        report = service_pb2.InstanceReport(pid=os.getpid())
        return service_pb2.DescribeResponse(contract=contract, report=report)

    def Invoke(self, request, context):
        order = json.loads(request.input_json)
        time.sleep(order.get("sleep", 0))
        if order.get("crash"):
            os._exit(9)
        if "status" in order:
            context.abort(grpc.StatusCode[order["status"]], "as asked")
        facts = {
            "input": request.input_json,
            "remaining": context.time_remaining(),
            "run_id": request.context.run_id,
            "traceparent": dict(context.invocation_metadata()).get("traceparent"),
        }
        return service_pb2.ServiceResponse(output_json=order.get("output", json.dumps(facts)))


server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", -1)])
service_pb2_grpc.add_ServiceServicer_to_server(Foreign(), server)
health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
