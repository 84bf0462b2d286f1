package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// access is how clients reach the broker. With an authority they speak TLS, and log in.
type access struct {
	Broker    string
	Authority string
	Identity  string
	Mechanism string
	User      string
	Password  string
}

func (a access) options() ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.SeedBrokers(a.Broker)}
	if a.Authority == "" {
		return options, nil
	}
	config, err := a.tlsConfig()
	if err != nil {
		return nil, err
	}
	options = append(options, kgo.DialTLSConfig(config))

	credentials := scram.Auth{User: a.User, Pass: a.Password}
	switch a.Mechanism {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: a.User, Pass: a.Password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(credentials.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(credentials.AsSha512Mechanism()))
	}
	return options, nil
}

func (a access) tlsConfig() (*tls.Config, error) {
	authority, err := os.ReadFile(a.Authority)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no certificate", a.Authority)
	}
	if a.Identity != "" {
		identity, err := tls.LoadX509KeyPair(a.Identity, a.Identity)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}
