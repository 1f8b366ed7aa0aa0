.PHONY: build
build:
	buf generate
	go build -o bin/ ./cmd/...
