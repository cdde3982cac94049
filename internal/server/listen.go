package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Every listener is bounded, since a connection takes memory before its caller is known. controller-runtime's webhook
// server offers none of these limits, so the hooks are served by net/http itself.
const (
	// An API server keeps 25 idle connections for each hook, and by default has up to 200 writes under way.
	maxHookConnections  = 256
	maxOtherConnections = 32
	// maxHeaderBytes leaves room for a bearer token. It is tight because short headers take twenty times their text
	// once parsed.
	maxHeaderBytes = 5 << 10
	// headerSlack is what net/http allows beyond the limit that it is given.
	headerSlack = 4 << 10
	// readTimeout covers the TLS handshake too. The hooks set a shorter one for a review's body.
	readTimeout  = 10 * time.Second
	writeTimeout = 30 * time.Second
	// idleTimeout is longer than the API server's 90 seconds, so that no review is sent on a connection that is
	// closing.
	idleTimeout = 2 * time.Minute
	// finishTimeout is how long the requests under way may hold up the exit.
	finishTimeout = 5 * time.Second
)

func newHTTPServer(handler http.Handler, open *connections, log *zap.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ConnState: open.changed, MaxHeaderBytes: maxHeaderBytes - headerSlack,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, ErrorLog: zap.NewStdLog(log),
	}
}

// httpServer serves the listener of that name. timeout is how long the requests under way may hold up its stop.
func (g *guard) httpServer(
	name string,
	listener net.Listener,
	handler http.Handler,
	timeout time.Duration,
) manager.RunnableFunc {
	server := newHTTPServer(handler, g.connections[name], g.log)
	return func(ctx context.Context) error { return serveHTTP(ctx, listener, server, timeout) }
}

// serveHTTP serves until ctx ends, and then gives the requests under way some time to finish.
func serveHTTP(ctx context.Context, listener net.Listener, server *http.Server, timeout time.Duration) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	if server.Shutdown(finishing) != nil {
		_ = server.Close() // Its listener is closed already.
	}
	return nil
}

func (g *guard) hookRoutes(stop context.Context) http.Handler {
	hooks, mux := g.hooks(), http.NewServeMux()
	mux.Handle("/mutate", hooks.Mutate)
	mux.Handle("/validate", hooks.Validate)
	mux.HandleFunc("/uninstall", g.holdUninstall)
	return hangUpAfter(stop, mux)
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
		return nil, fmt.Errorf("%s: %s is not a loopback address, and whoever reached it could read the audit; "+
			"use 127.0.0.1:%d",
			flag, address, resolved.Port)
	}
	return listen(flag, resolved.String())
}
