package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections caps the open connections of one listener. A cap that made a newcomer wait would let anyone lock the API
// server out, so a newcomer is always served, and another connection is closed for it: of the host that holds the most,
// the one that has gone longest without starting or finishing a request.
type connections struct {
	limit int

	mu     sync.Mutex
	open   map[net.Conn]*connection
	hosts  map[string]int
	clock  uint64
	closed uint64
}

type connection struct {
	host     string
	lastUsed uint64
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*connection{}, hosts: map[string]int{}}
}

// changed is an http.Server's ConnState.
func (c *connections) changed(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	switch known := c.open[conn]; {
	case state == http.StateNew:
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // It is a TCP address.
		c.open[conn] = &connection{host, c.clock}
		c.hosts[host]++
		if len(c.open) > c.limit {
			c.makeRoom()
		}
	case known == nil:
		// It was closed to make room.
	case state == http.StateClosed, state == http.StateHijacked:
		c.forget(conn)
	default:
		known.lastUsed = c.clock
	}
}

func (c *connections) makeRoom() {
	var chosen net.Conn
	var most int
	var oldest uint64
	for conn, known := range c.open {
		if held := c.hosts[known.host]; held > most || held == most && known.lastUsed < oldest {
			chosen, most, oldest = conn, held, known.lastUsed
		}
	}
	c.forget(chosen)
	c.closed++
	if secure, ok := chosen.(*tls.Conn); ok {
		chosen = secure.NetConn() // TLS would first write a farewell, which can block.
	}
	_ = chosen.Close() // It may have just closed by itself.
}

func (c *connections) forget(conn net.Conn) {
	host := c.open[conn].host
	delete(c.open, conn)
	c.hosts[host]--
	if c.hosts[host] == 0 {
		delete(c.hosts, host)
	}
}

// Closed returns how many were closed to make room.
func (c *connections) Closed() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}
