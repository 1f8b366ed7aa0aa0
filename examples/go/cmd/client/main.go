// Client calls any service through a Skillway router.
//
//	client [--stream] [--timeout SECONDS] NAME JSON
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "example.com/spell/gen/skillway/v1"
)

func main() {
	log.SetFlags(0)
	streams := flag.Bool("stream", false, "print events as they come")
	seconds := flag.Float64("timeout", 10, "seconds for the whole run")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: client [--stream] [--timeout SECONDS] NAME JSON")
	}

	conn, err := dial(cmp.Or(os.Getenv("SKILLWAY_ROUTER"), "127.0.0.1:7400"))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	// The deadline bounds this call and every call beneath it.
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(*seconds*float64(time.Second)))
	defer cancel()
	if token := os.Getenv("SKILLWAY_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	router := pb.NewRouterClient(conn)
	request := &pb.InvokeRequest{Target: flag.Arg(0), InputJson: flag.Arg(1)}
	var response *pb.InvokeResponse
	if *streams {
		response, err = follow(ctx, router, request)
	} else {
		response, err = router.Invoke(ctx, request)
	}
	if err != nil {
		failure := status.Convert(err)
		log.Fatalf("%s: %s", reason(failure), failure.Message())
	}
	fmt.Println(response.OutputJson)
}

// follow prints a call's events, and returns the response that ends them.
func follow(ctx context.Context, router pb.RouterClient, request *pb.InvokeRequest) (*pb.InvokeResponse, error) {
	stream, err := router.InvokeStream(ctx, request)
	if err != nil {
		return nil, err
	}
	for {
		message, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		if response := message.GetResponse(); response != nil {
			return response, nil
		}
		fmt.Println(message.GetEvent().GetKind(), message.GetEvent().GetDataJson())
	}
}

// reason is what a program branches on. A failure that gRPC itself raised has only a code.
func reason(failure *status.Status) string {
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.Reason
		}
	}
	return code.Code(failure.Code()).String()
}

// dial uses plaintext only on loopback, so a token never crosses a network in the clear.
func dial(address string) (*grpc.ClientConn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("SKILLWAY_ROUTER must be host:port: %w", err)
	}
	security := credentials.NewTLS(nil)
	if ca := os.Getenv("SKILLWAY_CA"); ca != "" {
		if security, err = credentials.NewClientTLSFromFile(ca, ""); err != nil {
			return nil, fmt.Errorf("SKILLWAY_CA must name a PEM certificate: %w", err)
		}
	} else if host == "localhost" || net.ParseIP(host).IsLoopback() {
		security = insecure.NewCredentials()
	}
	return grpc.NewClient(address,
		grpc.WithTransportCredentials(security),
		// The mesh carries payloads of 16 MiB, and gRPC's own limit is 4.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(32<<20)))
}
