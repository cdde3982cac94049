// Package spread stands in for a Service in front of several replicas.
package spread

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// Replicas are guards that share one registration.
type Replicas struct {
	Guards []*cluster.Guard
	Hooks  *cluster.Hooks
	front  *httptest.Server
}

// Start runs n guards, and sends each call to one of them at random. A real Service spreads connections, not calls, so
// this is the worst case for budgets that each replica keeps alone.
func Start(ctx context.Context, c *cluster.Cluster, n int, o cluster.GuardOptions) (*Replicas, error) {
	r := &Replicas{}
	o.Unregistered, o.Flags = true, append(o.Flags, fmt.Sprint("--replicas=", n))
	for range n {
		guard, err := c.StartGuard(ctx, o)
		if err != nil {
			return nil, err
		}
		r.Guards, o.Namespace = append(r.Guards, guard), guard.Namespace
	}

	var mu sync.Mutex
	rng := rand.New(rand.NewPCG(1, 1))
	var err error
	r.front, err = Serve(c, &httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.CA.Pool()}},
		Rewrite: func(request *httputil.ProxyRequest) {
			// net/http closes the body once the answer starts, and the transport may then still be reading it.
			body, _ := io.ReadAll(request.In.Body)
			request.Out.Body = io.NopCloser(bytes.NewReader(body))
			mu.Lock()
			defer mu.Unlock()
			request.Out.URL.Scheme, request.Out.URL.Host = "https", r.Guards[rng.IntN(n)].Addr
		},
	})
	if err != nil {
		return nil, err
	}
	o.Hooks.Config = cmp.Or(o.Hooks.Config, o.Config)
	r.Hooks, err = c.Register(ctx, r.front.URL, o.Hooks)
	return r, err
}

// Stop unregisters the guards and kills them.
func (r *Replicas) Stop(ctx context.Context) error {
	err := r.Hooks.Unregister(ctx)
	r.front.Close()
	for _, guard := range r.Guards {
		guard.Kill()
	}
	return err
}

// Serve serves a handler on loopback, with a certificate that the cluster trusts.
func Serve(c *cluster.Cluster, handler http.Handler) (*httptest.Server, error) {
	config, err := c.CA.ServerTLS()
	if err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = config
	server.StartTLS()
	return server, nil
}
