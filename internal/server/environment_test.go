package server

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	certutil "k8s.io/client-go/util/cert"
)

func certDir(t *testing.T) string {
	t.Helper()
	cert, key, err := certutil.GenerateSelfSignedCertKey("localhost", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return dirWith(t, cert, key)
}

func dirWith(t *testing.T, cert, key []byte) string {
	t.Helper()
	dir := t.TempDir()
	for file, text := range map[string][]byte{"tls.crt": cert, "tls.key": key} {
		if err := os.WriteFile(filepath.Join(dir, file), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestCertDirAloneUsesNoCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "missing"))
	r, err := newEnvironment(ClusterOptions{CertDir: certDir(t)}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	ready := errors.Join(r.certificates.Ready(), r.pause.Ready())
	if r.paused() || ready != nil ||
		!r.certificateExpiry().After(time.Now()) {
		t.Errorf("paused %v, readiness %v, expiry %v", r.paused(), ready, r.certificateExpiry())
	}
}

func TestBadOptionsNameTheirCause(t *testing.T) {
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	good := certDir(t)
	for want, options := range map[string]ClusterOptions{
		"not in a pod, and no kubeconfig":      {},
		"missing: no such file":                {Kubeconfig: filepath.Join(good, "missing")},
		"tls.crt: no such file":                {CertDir: t.TempDir()},
		"must hold a PEM certificate":          {CertDir: dirWith(t, []byte("x"), []byte("y"))},
		"--ca-file needs --cert-dir":           {CAFile: "ca.crt"},
		"--client-name needs --client-ca-file": {CertDir: good, ClientNames: []string{"a"}},
		"tls.key must hold PEM certificates":   {CertDir: good, ClientCAFile: filepath.Join(good, "tls.key")},
		"cannot be negative":                   {CAOverlap: -time.Second},
		"is not a namespace's name":            {Namespace: "Not_One"},
	} {
		if _, err := newEnvironment(options, zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", options, err, want)
		}
	}
}
