package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

// wideWrite changes the last of 60,000 short Helm values, whose index is many times their text.
func wideWrite(int) []byte {
	with := func(last string) []byte {
		b := reviews.Bundle("wide", 0)
		b.Spec.Helm = &fixture.Helm{Values: &runtime.RawExtension{Raw: []byte(`{"list":[` + strings.Repeat("1,",
			59_999) + last + "]}")}}
		return fixture.JSON(b)
	}
	return reviews.Write{Stored: with("1"), Incoming: with("2")}.JSON()
}

// stall opens n connections to both of the guard's public ports, sends the text on each, and leaves them open.
func (b *bench) stall(ctx context.Context, guard *cluster.Guard, n int, text string) (hangUp func(), err error) {
	// The guard makes room at the cost of the host with the most connections, which must not be the reviews' own.
	otherHost := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	var open []net.Conn
	hangUp = func() {
		for _, conn := range open {
			conn.Close()
		}
	}
	for i := 0; i < 2*n && ctx.Err() == nil; i++ {
		address := []string{guard.MetricsAddr, guard.Addr}[i%2]
		conn, err := otherHost.DialContext(ctx, "tcp", address)
		if err != nil {
			return hangUp, err
		}
		open = append(open, conn)
		if address == guard.Addr {
			conn = tls.Client(conn, &tls.Config{RootCAs: b.cluster.CA.Pool(), ServerName: "127.0.0.1"})
		}
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		_, _ = io.WriteString(conn, text) // The guard may hang up first.
	}
	return hangUp, ctx.Err()
}

// strain does to a guard, one after the other and then all at once, what costs it the most memory. After each, and with
// the connections still open, a new caller must get an answer.
func (b *bench) strain(ctx context.Context, process *cluster.Guard, guard server) error {
	const length, start = 5 * time.Second, "GET /healthz HTTP/1.1\r\nHost: guard\r\n"
	var manyHeaders strings.Builder
	for i := 0; manyHeaders.Len() < 5000; i++ {
		fmt.Fprintf(&manyHeaders, "%x:1\r\n", i)
	}
	stall := func(n int, text string) func() error {
		return func() error {
			hangUp, err := b.stall(ctx, process, n, text)
			defer hangUp()
			return errors.Join(err, b.newCaller().send(guard.url+"/mutate", noiseWrite(0).JSON()))
		}
	}
	var arrivals atomic.Int64
	type load struct {
		name string
		run  func() error
	}
	loads := []load{
		{"64 writers of 1.4 MB Bundles",
			func() error { _, err := b.newCaller().storm(ctx, guard, length); return err }},
		{"32 writers of 60,000 short Helm values", func() error {
			_, err := b.newCaller().repeat(ctx, guard.url+"/validate", length, 32, wideWrite)
			return err
		}},
		{"new Bundles that fall behind, so that the record is rewritten", func() error {
			first := trackedObjects + int(arrivals.Add(1000))
			return b.newCaller().fallBehind(ctx, guard, first, first+1000)
		}},
		{"3,000 idle connections to each port", stall(3000, start+"\r\n")},
		{"150 unfinished headers of 1 MB to each", stall(150, start+"X: "+strings.Repeat("x", 1e6))},
		{"1,000 unfinished lists of short headers to each", stall(1000, start+manyHeaders.String())},
	}
	each := loads
	loads = append(loads, load{"all of these at once", func() error {
		var all errgroup.Group
		for _, l := range each {
			all.Go(l.run)
		}
		return all.Wait()
	}})

	heading("Memory under strain, with 100,000 objects tracked and 10,000 behind", "Load", "Peak resident so far")
	for _, l := range loads {
		errLoad := l.run()
		peak, errRead := mebibytes(guard, "VmHWM")
		if err := errors.Join(errLoad, errRead); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		row(l.name, fmt.Sprintf("%.0f MiB", peak))
	}
	return holdsUnderRequest(guard)
}
