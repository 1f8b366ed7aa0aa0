// Skill serves "spell" to a Skillway router.
//
//	skill [--port PORT]
//
// For a cluster, it reads what a Python service does: SKILLWAY_HOST,
// SKILLWAY_TLS__SERVICE and SKILLWAY_HEALTH_PORT. It sends spans if
// OTEL_EXPORTER_OTLP_ENDPOINT is set.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	pb "example.com/spell/gen/skillway/v1"
)

const (
	maxMessage   = 32 << 20        // The mesh carries payloads of 16 MiB, and gRPC's own limit is 4.
	noticeTime   = 2 * time.Second // Routers check health every second.
	drainTimeout = 30 * time.Second
)

func main() {
	port := flag.String("port", "7410", "the gRPC port")
	flag.Parse()
	host := cmp.Or(os.Getenv("SKILLWAY_HOST"), "127.0.0.1")
	stopping, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)

	options := []grpc.ServerOption{grpc.MaxRecvMsgSize(maxMessage)}
	if folder := os.Getenv("SKILLWAY_TLS__SERVICE"); folder != "" {
		security, err := routerOnly(folder)
		if err != nil {
			log.Fatal(err)
		}
		options = append(options, grpc.Creds(security))
	} else if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		log.Fatalf("Refusing to listen on %s, where anyone could call. Set SKILLWAY_TLS__SERVICE.", host)
	}

	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" {
		spans, flush, err := traced()
		if err != nil {
			log.Fatal(err)
		}
		defer flush()
		options = append(options, spans)
	}

	readiness := health.NewServer()
	server := grpc.NewServer(options...)
	pb.RegisterServiceServer(server, speller{})
	healthpb.RegisterHealthServer(server, readiness)
	start(server, host, *port)

	// The kubelet has no certificate, so it gets health alone, in plaintext.
	if healthPort := os.Getenv("SKILLWAY_HEALTH_PORT"); healthPort != "" {
		probes := grpc.NewServer()
		healthpb.RegisterHealthServer(probes, readiness)
		start(probes, host, healthPort)
	}

	<-stopping.Done()
	restoreSignals() // A second one ends the process at once.
	readiness.Shutdown()
	time.Sleep(noticeTime)
	time.AfterFunc(drainTimeout, server.Stop)
	server.GracefulStop()
}

func start(server *grpc.Server, host, port string) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", listener.Addr())
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()
}
