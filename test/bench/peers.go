package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/cluster"
)

// peerCommand makes this program one of the servers that the guard is compared with. Each runs as a process of its own,
// as the guard does.
const peerCommand = "peer"

var peers = map[string]http.Handler{
	"floor": http.HandlerFunc(readAndAllow),
	"usual": &admission.Webhook{Handler: admission.HandlerFunc(decodeAndCompare)},
}

// readAndAllow is the least that a webhook can do. It does not even keep the review.
func readAndAllow(w http.ResponseWriter, r *http.Request) {
	var head [256]byte
	n, _ := io.ReadFull(r.Body, head[:])
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":%q,"allowed":true}}`,
		review.UID(head[:n]))
}

func decodeAndCompare(_ context.Context, request admission.Request) admission.Response {
	if len(request.OldObject.Raw) == 0 || len(request.Object.Raw) == 0 {
		return admission.Allowed("not an update")
	}
	same, err := sameWhenDecoded(request.OldObject.Raw, request.Object.Raw)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.Allowed(fmt.Sprint("unchanged: ", same))
}

// sameWhenDecoded is the usual way to tell whether a write changes anything.
func sameWhenDecoded(stored, incoming []byte) (bool, error) {
	var a, b unstructured.Unstructured
	if err := errors.Join(a.UnmarshalJSON(stored), b.UnmarshalJSON(incoming)); err != nil {
		return false, err
	}
	a.SetManagedFields(nil)
	b.SetManagedFields(nil)
	return equality.Semantic.DeepEqual(a.Object, b.Object), nil
}

// servePeer takes the peer's name, its address and its certificate folder.
func servePeer(ctx context.Context, args []string) error {
	if len(args) != 3 || peers[args[0]] == nil {
		return errors.New("usage: bench peer floor|usual ADDRESS CERT-DIR")
	}
	ctrllog.SetLogger(logr.Discard())
	server := &http.Server{Addr: args[1], Handler: peers[args[0]], Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ListenAndServeTLS(filepath.Join(args[2], "tls.crt"), filepath.Join(args[2], "tls.key"))
}

// server is a running peer or guard.
type server struct {
	*cluster.Process
	url string
}

func (b *bench) startPeer(ctx context.Context, name string) (server, error) {
	dir := filepath.Join(b.cluster.Dir, name)
	self, errSelf := os.Executable()
	address, errAddress := cluster.FreeAddr()
	if err := errors.Join(errSelf, errAddress, os.MkdirAll(dir, 0o700), b.cluster.CA.WriteCertDir(dir)); err != nil {
		return server{}, err
	}
	process, err := b.cluster.StartProcess(exec.Command(self, peerCommand, name, address, dir),
		filepath.Join(dir, "log"))
	if err != nil {
		return server{}, err
	}
	return server{process, "https://" + address}, process.WaitUntil(ctx, func(context.Context) error {
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: b.cluster.CA.Pool()})
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// startGuard runs the guard with the chart's memory limit, and with room for the largest Bundle.
// An empty binary is this checkout's.
func (b *bench) startGuard(ctx context.Context, binary string) (*cluster.Guard, server, error) {
	guard, err := b.cluster.StartGuard(ctx, cluster.GuardOptions{
		Binary: binary, Config: "size: {limit: 1.4Mi}", Env: []string{chartsGoMemLimit}, Unregistered: true,
		NoCluster: true,
	})
	if err != nil {
		return nil, server{}, err
	}
	return guard, server{guard.Process, guard.URL()}, nil
}

// rivals are the three servers that most sections compare.
type rivals struct {
	floor, usual, guard server
	// guardProcess is guard, for its metrics.
	guardProcess *cluster.Guard
}

func (b *bench) startRivals(ctx context.Context) (r rivals, err error) {
	r.floor, err = b.startPeer(ctx, "floor")
	if err != nil {
		return r, err
	}
	r.usual, err = b.startPeer(ctx, "usual")
	if err != nil {
		return r, err
	}
	r.guardProcess, r.guard, err = b.startGuard(ctx, "")
	return r, err
}
