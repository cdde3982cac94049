package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

// peer is a connection that has only an address.
type peer struct {
	net.Conn
	host   string
	closed bool
}

func (p *peer) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(p.host), Port: 1} }
func (p *peer) Close() error         { p.closed = true; return nil }

func TestAHostThatFloodsClosesOnlyItsOwnConnections(t *testing.T) {
	c := newConnections(8)
	open := func(host string) *peer {
		p := &peer{host: host}
		c.changed(p, http.StateNew)
		return p
	}
	quiet, busy := open("192.0.2.1"), open("192.0.2.2")
	var flood []*peer
	for range 100 {
		flood = append(flood, open("192.0.2.2"))
		c.changed(busy, http.StateActive)
	}
	require.False(t, quiet.closed || busy.closed || flood[94].closed)
	require.True(t, flood[93].closed)
	require.EqualValues(t, 94, c.Closed())

	for _, p := range append(flood, quiet, busy) {
		c.changed(p, http.StateClosed)
	}
	require.Empty(t, c.open)
	require.Empty(t, c.hosts)
}

func TestAFullListenerServesANewcomerAndRefusesALargeHeader(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := newHTTPServer(http.NotFoundHandler(), newConnections(4), zap.NewNop())
	go func() { _ = serveHTTP(t.Context(), listener, server, 0) }()
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err = io.WriteString(conn, text)
		require.NoError(t, err)
		return conn
	}

	for range 20 {
		send("GET / HTTP/1.1\r\nHost: unfinished")
	}
	for size, want := range map[int]int{
		maxHeaderBytes - 100: http.StatusNotFound, maxHeaderBytes: http.StatusRequestHeaderFieldsTooLarge,
	} {
		response, err := http.ReadResponse(
			bufio.NewReader(send(fmt.Sprintf("GET / HTTP/1.1\r\nHost: a\r\nX: %s\r\n\r\n", strings.Repeat("x", size)))),
			nil,
		)
		require.NoError(t, err)
		response.Body.Close()
		require.Equal(t, want, response.StatusCode)
	}
}
