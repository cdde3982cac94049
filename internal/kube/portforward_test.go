package kube

import (
	"net"
	"testing"
)

func TestTheKubeletsReasonReachesWhoeverMeetsTheEndFirst(t *testing.T) {
	near, far := net.Pipe()
	far.Close()
	conn := &forwarded{Conn: near, failure: func() string { return "connection refused" }}
	_, writeErr := conn.Write([]byte("GET"))
	_, readErr := conn.Read(make([]byte, 1))
	for _, err := range []error{writeErr, readErr} {
		if err == nil || err.Error() != "connection refused" {
			t.Errorf("got %v", err)
		}
	}
}
