version: v2
clean: true
inputs:
  - directory: ../../protos
  # grpc-js has no types of its own for a status's details.
  - directory: node_modules/google-proto-files
    paths:
      - node_modules/google-proto-files/google/rpc/status.proto
      - node_modules/google-proto-files/google/rpc/error_details.proto
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    strategy: all
    opt:
      - outputServices=grpc-js
      - esModuleInterop=true
      - importSuffix=.js
