package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc/credentials"
)

const routerName = "router.skillway"

// routerOnly is mutual TLS from a folder with tls.crt, tls.key and ca.crt.
// Each connection reads them afresh, so they rotate with no restart.
func routerOnly(folder string) (credentials.TransportCredentials, error) {
	if _, err := readTLS(folder); err != nil {
		return nil, fmt.Errorf("SKILLWAY_TLS__SERVICE must be a folder that `skillway keys` made: %w", err)
	}
	return credentials.NewTLS(&tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return readTLS(folder) },
	}), nil
}

func readTLS(folder string) (*tls.Config, error) {
	own, err := tls.LoadX509KeyPair(filepath.Join(folder, "tls.crt"), filepath.Join(folder, "tls.key"))
	if err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(filepath.Join(folder, "ca.crt"))
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, errors.New("ca.crt holds no certificate")
	}
	return &tls.Config{
		Certificates:     []tls.Certificate{own},
		ClientCAs:        authorities,
		ClientAuth:       tls.RequireAndVerifyClientCert,
		VerifyConnection: isRouter,
	}, nil
}

// The same authority vouches for every service, so its signature alone is not enough.
func isRouter(state tls.ConnectionState) error {
	if !slices.Contains(state.PeerCertificates[0].DNSNames, routerName) {
		return fmt.Errorf("only %s may call a service", routerName)
	}
	return nil
}
