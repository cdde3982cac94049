package install_test

import (
	"io"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// serviceListener stands in for kube-proxy. Like it, it picks a pod for each connection, and leaves a connection
// alone when its pod leaves the Service.
type serviceListener struct{ net.Listener }

func (l *serviceListener) close() {
	if l != nil {
		l.Close()
	}
}

// serveService listens at the Service's address, unless it does so already.
func (s *site) serveService(t *testing.T) {
	t.Helper()
	var service corev1.Service
	s.get(t, namespace, name, &service)
	isWebhook := func(p corev1.ServicePort) bool { return p.Name == "webhook" }
	port := service.Spec.Ports[slices.IndexFunc(service.Spec.Ports, isWebhook)]
	address := net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port)))
	if s.listener != nil && s.listener.Addr().String() == address {
		return
	}
	s.listener.close()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	s.listener = &serviceListener{listener}

	selector := labels.SelectorFromSet(service.Spec.Selector)
	go func() {
		for turn := 0; ; turn++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			pods := slices.DeleteFunc(s.running(),
				func(p *pod) bool { return !selector.Matches(labels.Set(p.spec.Labels)) })
			if len(pods) == 0 {
				conn.Close()
				continue
			}
			go forward(conn, pods[turn%len(pods)].addrs[port.TargetPort.StrVal])
		}
	}()
}

// forward ends when either side does. Why it ended is for the API server to count.
func forward(conn net.Conn, address string) {
	defer conn.Close()
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer backend.Close()
		_, _ = io.Copy(backend, conn)
	}()
	_, _ = io.Copy(conn, backend)
}

// route adds a pod to the Service's endpoints, or removes it.
func (s *site) route(p *pod, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endpoints = slices.DeleteFunc(s.endpoints, func(other *pod) bool { return other == p })
	if ready {
		s.endpoints = append(s.endpoints, p)
	}
}

// running returns the pods that are in the Service.
func (s *site) running() []*pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.endpoints)
}
