package certs

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

// writeCertDir writes a leaf from a new CA, each file as dress makes it.
func writeCertDir(t *testing.T, dir, dnsName string, now time.Time, dress func(string) string) {
	t.Helper()
	ca, caData := mustAuthority(t, now)
	leaf, err := ca.issue(dnsName, now)
	require.NoError(t, err)
	leafData, err := (&authority{cert: leaf.Leaf, key: leaf.PrivateKey}).data()
	require.NoError(t, err)
	for file, text := range map[string][]byte{
		"ca.crt": caData[caCertKey], "tls.crt": leafData[caCertKey], "tls.key": leafData[caKeyKey],
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(dress(string(text))), 0o600))
	}
}

func plain(text string) string { return text }

func (w *world) published(t *testing.T, dir string) (*Published, error) {
	t.Helper()
	mounted, err := NewMounted(dir)
	require.NoError(t, err)
	return newPublished(w.reconciler(w), mounted, filepath.Join(dir, "ca.crt"), w.now)
}

func TestMountedLeafWaitsUntilItsCAIsTrusted(t *testing.T) {
	w, dir := newWorld(), t.TempDir()
	writeCertDir(t, dir, testDNSName, w.now, plain)
	p, err := w.published(t, dir)
	require.NoError(t, errors.Join(err, w.pass(t, 3*time.Second, time.Second, p.step), p.Ready()))
	old := p.Certificate()

	writeCertDir(t, dir, testDNSName, w.now, plain)
	require.NoError(t,
		errors.Join(p.mounted.watcher.ReadCertificate(), w.pass(t, testOverlap, time.Second, p.step), w.accepts(old)))
	if p.Certificate() != old {
		t.Fatal("the new leaf is served during the overlap")
	}
	require.NoError(t,
		errors.Join(w.pass(t, (retireAfter+1)*testOverlap, time.Second, p.step), w.accepts(p.Certificate())))
	if w.accepts(old) == nil {
		t.Error("the old CA is still trusted")
	}
}

func TestLeafThatTheAPIServerWouldRefuseIsNotServed(t *testing.T) {
	w, dir := newWorld(), t.TempDir()
	writeCertDir(t, dir, testDNSName, w.now, plain)
	p, err := w.published(t, dir)
	require.NoError(t, err)

	writeCertDir(t, dir, "other.svc", w.now, plain)
	require.NoError(t, p.mounted.watcher.ReadCertificate())
	_, atStart := w.published(t, dir)
	for _, err := range []error{atStart, w.pass(t, time.Hour, time.Minute, p.step)} {
		if err == nil || !strings.Contains(err.Error(), "valid for other.svc, not "+testDNSName) {
			t.Errorf("got %v", err)
		}
	}
	require.NoError(t, w.accepts(p.Certificate()))
}

func TestFilesSavedOnWindowsAreRead(t *testing.T) {
	w, dir := newWorld(), t.TempDir()
	writeCertDir(t, dir, testDNSName, w.now, func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") })
	_, err := w.published(t, dir)
	require.NoError(t, err)

	writeCertDir(t, dir, testDNSName, w.now, func(text string) string { return "\ufeff" + text })
	_, err = NewClients(filepath.Join(dir, "ca.crt"), nil, zap.NewNop())
	require.NoError(t, err)
}

func TestBrokenCAFileLeavesTheLastGoodOne(t *testing.T) {
	dir := t.TempDir()
	writeCertDir(t, dir, testDNSName, time.Now(), plain)
	file, err := newCAFile(filepath.Join(dir, "ca.crt"))
	require.NoError(t, errors.Join(err, os.WriteFile(file.path, []byte("half"), 0o600)))
	if cas, err := file.read(); len(cas) != 1 || err == nil {
		t.Errorf("got %d CAs and %v", len(cas), err)
	}
}
