package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// DialPod connects to a port on a pod's own loopback, through the API server and the kubelet. Unlike kubectl
// port-forward it opens no local port, since any local user could connect to one.
func (c *Cluster) DialPod(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	type dialed struct {
		conn net.Conn
		err  error
	}
	result := make(chan dialed)
	go func() { // client-go's dialers take no context.
		conn, err := c.forward(namespace, pod, port)
		select {
		case result <- dialed{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case r := <-result:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// upgrade tries WebSockets, which proxies such as Rancher's pass, and then the SPDY of older API servers. client-go's
// fallback dialer does the same, but reduces the server's refusal to text.
func (c *Cluster) upgrade(namespace, pod string) (httpstream.Connection, error) {
	url := c.Core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	tunnel, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
	if err != nil {
		return nil, err
	}
	session, _, err := tunnel.Dial(portforward.PortForwardProtocolV1Name)
	if !httpstream.IsUpgradeFailure(err) && !httpstream.IsHTTPSProxyError(err) {
		return session, err
	}
	refusal, _ := errors.AsType[*httpstream.UpgradeFailureError](err)

	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	session, _, err = spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost,
		url).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil && refusal != nil &&
		(apierrors.IsForbidden(refusal.Cause) || apierrors.IsUnauthorized(refusal.Cause)) {
		return nil, refusal.Cause
	}
	return session, err
}

func (c *Cluster) forward(namespace, pod string, port int32) (net.Conn, error) {
	session, err := c.upgrade(namespace, pod)
	if err != nil {
		return nil, err
	}
	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(headers)
	}
	var data httpstream.Stream
	failures, err := open(corev1.StreamTypeError)
	if err == nil {
		failures.Close() // The client only reads from the error stream.
		data, err = open(corev1.StreamTypeData)
	}
	if err != nil {
		session.Close()
		return nil, fmt.Errorf("open a forwarded stream: %w", err)
	}

	// A stream does not support deadlines, so the caller gets one end of a net.Pipe, which does.
	near, far := net.Pipe()
	conn := &forwarded{Conn: near, session: session, failure: sync.OnceValue(func() string {
		message, _ := io.ReadAll(io.LimitReader(failures, 4096))
		return string(message)
	})}
	go func() {
		if conn.failure() != "" {
			far.Close()
		}
	}()
	go func() {
		_, _ = io.Copy(far, data)
		far.Close()
	}()
	go func() { _, _ = io.Copy(data, far) }()
	return conn, nil
}

// forwarded is a connection to a pod. If the kubelet ends it, reads and writes return the kubelet's reason, such as
// "connection refused".
type forwarded struct {
	net.Conn
	session httpstream.Connection
	// failure waits for the kubelet's error message, which is empty if the connection ended normally.
	failure func() string
}

func (f *forwarded) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	return n, f.explain(err)
}

func (f *forwarded) Write(p []byte) (int, error) {
	n, err := f.Conn.Write(p)
	return n, f.explain(err)
}

// explain replaces the error of a closed connection with the kubelet's reason. A read or a write may be the first to
// get that error.
func (f *forwarded) explain(err error) error {
	if (errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)) && f.failure() != "" {
		return errors.New(f.failure())
	}
	return err
}

func (f *forwarded) Close() error {
	return errors.Join(f.Conn.Close(), f.session.Close())
}
