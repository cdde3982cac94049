package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/bundleguard/bundleguard/webhook"
)

// hookServer is controller-runtime's webhook server. When its context ends, it finishes the reviews under way.
type hookServer struct {
	ctrlwebhook.Server
	address string
	up      atomic.Bool
}

func newHookServer(stop context.Context, address string, hooks webhook.Hooks, configureTLS func(*tls.Config)) (*hookServer, error) {
	// controller-runtime opens the port itself, and takes 0 for 9443. Trying it first names the flag in any error, and
	// turns 0 into a free port.
	trial, err := listen("--listen", address)
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	host, _, _ := net.SplitHostPort(address) // Listening has just checked it.

	mux := http.NewServeMux()
	mux.Handle("/mutate", hangUpAfter(stop, hooks.Mutate))
	mux.Handle("/validate", hangUpAfter(stop, hooks.Validate))
	// With HTTP/1.1, a body that waits for memory waits in the sender. HTTP/2 would buffer a megabyte of each.
	onlyHTTP1 := func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} }

	return &hookServer{
		address: trial.Addr().String(),
		Server: ctrlwebhook.NewServer(ctrlwebhook.Options{
			Host: host, Port: trial.Addr().(*net.TCPAddr).Port, WebhookMux: mux,
			TLSOpts: []func(*tls.Config){onlyHTTP1, configureTLS},
		}),
	}, nil
}

// hangUpAfter ends each connection with its answer once stop has ended. The API server would otherwise keep it through
// the shutdown delay, and a review sent just as it closes is not sent again.
func hangUpAfter(stop context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if stop.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// listening fails until a TLS handshake has succeeded. It then dials no more, since a server that asks for client
// certificates would log each probe as an error.
func (s *hookServer) listening(probe *http.Request) error {
	if s.up.Load() {
		return nil
	}
	err := s.StartedChecker()(probe)
	s.up.Store(err == nil)
	return err
}

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

// listenOnLoopback is for an address that asks for no credentials. The way in from outside the pod is a port-forward,
// which the API server authorizes.
func listenOnLoopback(flag, address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if resolved.IP == nil {
		resolved.IP = net.IPv4(127, 0, 0, 1)
	}
	if !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s: %s is not a loopback address, and whoever reached it could read the audit; use 127.0.0.1:%d",
			flag, address, resolved.Port)
	}
	return listen(flag, resolved.String())
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *zap.Logger) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: zap.NewStdLog(log)}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
