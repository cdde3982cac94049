package etcdfile

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundleguard/bundleguard/internal/etcdfile/etcdfiletest"
)

func database(t *testing.T, writes ...etcdfiletest.Write) []byte {
	name := filepath.Join(t.TempDir(), "db")
	require.NoError(t, etcdfiletest.Create(name, slices.Values(writes)))
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return content
}

func manyWrites() (writes []etcdfiletest.Write) {
	for i := range 300 {
		writes = append(writes,
			etcdfiletest.Write{Key: fmt.Sprint("/registry/pods/a/", i), Value: bytes.Repeat([]byte("x"), 500)})
	}
	return writes
}

func saved(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "snapshot")
	require.NoError(t, os.WriteFile(name, content, 0o400))
	return name
}

func zipped(t *testing.T, content []byte) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, entry := range [][]byte{[]byte("{}"), content} {
		w, err := archive.Create(fmt.Sprint("backup/", len(entry)))
		require.NoError(t, err)
		_, _ = w.Write(entry)
	}
	require.NoError(t, archive.Close())
	return out.Bytes()
}

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content)
	_ = w.Close()
	return out.Bytes()
}

// read goes through all of a file, and returns a line for each revision.
func read(name string) (lines []string, err error) {
	file, err := Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = file.Walk(func(r Revision) error {
		text, err := r.JSON()
		lines = append(lines,
			fmt.Sprintf("%d %s create=%v delete=%v %s %v", r.Number, r.Name, r.Create, r.Delete, text, err))
		return nil
	})
	return lines, err
}

func TestKeysNameTheirResource(t *testing.T) {
	for path, want := range map[string][4]string{
		"/registry/fleet.cattle.io/bundles/fleet-default/app": {"fleet.cattle.io", "bundles", "fleet-default", "app"},
		"/registry/fleet.cattle.io/contents/s-1":              {"fleet.cattle.io", "contents", "", "s-1"},
		"/registry/deployments/a/b.c":                         {"apps", "deployments", "a", "b.c"},
		"/registry/networkpolicies/a/b":                       {"networking.k8s.io", "networkpolicies", "a", "b"},
		"/registry/events/a/b":                                {"", "events", "a", "b"},
		"/registry/minions/n1":                                {"", "nodes", "", "n1"},
		"/registry/services/specs/a/b":                        {"", "services", "a", "b"},
		"/registry/services/endpoints/a/b":                    {"", "endpoints", "a", "b"},
		"/registry/masterleases/10.0.0.1":                     {"", "masterleases", "", "10.0.0.1"},
		"/registry/health":                                    {},
		"/bootstrap/0123456789ab":                             {},
		"compact_rev_key":                                     {},
	} {
		assert.Equal(t, Key{path, want[0], want[1], want[2], want[3]}, parseKey(path))
	}
}

func TestEverySavedFormGivesTheSameRevisions(t *testing.T) {
	configMap, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: "c", ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "helm"}}},
	})
	require.NoError(t, err)
	plain := database(t,
		etcdfiletest.Write{Key: "/registry/a.io/things/t", Value: []byte(`{"n":1}` + "\n")},
		etcdfiletest.Write{Key: "/registry/a.io/things/t", Value: []byte(`{"n":`)},
		etcdfiletest.Write{Key: "/registry/a.io/things/t"},
		etcdfiletest.Write{Key: "/registry/configmaps/a/c", Value: configMap},
		etcdfiletest.Write{Key: "/registry/secrets/a/s", Value: []byte("k8s:enc:aescbc:v1:key:…")})
	forms := []string{
		saved(t, plain),
		saved(t, append(plain, make([]byte, 32)...)),
		saved(t, zipped(t, plain)),
		saved(t, gzipped(plain)),
	}
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	for _, name := range forms {
		lines, err := read(name)
		require.NoError(t, err)
		assert.Equal(t, []string{
			`2 t create=true delete=false {"n":1} <nil>`,
			`3 t create=false delete=false  ` + ErrUndecodable.Error(),
			`4 t create=false delete=true  ` + ErrUndecodable.Error(),
			`5 c create=true delete=false {"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"c",` +
				`"managedFields":[{"manager":"helm"}]}} <nil>`,
			`6 s create=true delete=false  ` + ErrEncrypted.Error(),
		}, lines)
	}
	left, _ := os.ReadDir(temp)
	assert.Empty(t, left, "an unpacked copy was left behind")
}

func TestBadFilesAreNamedWithTheirCause(t *testing.T) {
	whole := database(t, manyWrites()...)
	foreign := filepath.Join(t.TempDir(), "other.db")
	db, err := bolt.Open(foreign, 0o600, nil)
	require.NoError(t, err)
	_, err = read(foreign)
	assert.ErrorContains(t, err, foreign+" is in use by a running etcd")
	require.NoError(t, db.Close())

	for name, want := range map[string]string{
		foreign:                                 "is a bbolt database, but not etcd's",
		foreign + ".gone":                       "no such file",
		t.TempDir():                             "is not a regular file",
		saved(t, nil):                           "is empty",
		saved(t, gzipped(nil)):                  "is empty",
		saved(t, []byte("kind: Bundle")):        "is not an etcd snapshot",
		saved(t, whole[:5000]):                  "only the start of one",
		saved(t, whole[:40000]):                 "ends too early, after 40000 of",
		saved(t, zipped(t, whole)[:500]):        "ends too early",
		saved(t, gzipped(whole)[:500]):          "ends too early",
		saved(t, []byte("SQLite format 3\x00")): "kine",
	} {
		_, err := read(name)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, name)
	}
}

func TestAPageThatIsItsOwnChildIsNotFollowed(t *testing.T) {
	damaged, size := database(t, manyWrites()...), os.Getpagesize()
	for page := range slices.Chunk(damaged[2*size:], size) {
		if binary.NativeEndian.Uint16(page[8:]) == 1 { // A branch gets its own id for its first child's.
			copy(page[24:], page[:8])
		}
	}
	name := saved(t, damaged)
	_, err := Open(name)
	assert.EqualError(t, err, name+" is damaged: copy or save it again")
}

func TestDamagedPagesGiveAnErrorAndNoPanic(t *testing.T) {
	whole, random := database(t, manyWrites()...), rand.New(rand.NewPCG(1, 2))
	page, noticed := os.Getpagesize(), 0
	for at := 2 * page; at < len(whole) && at < 60*page; at += page {
		damaged := slices.Clone(whole)
		for i := range 64 {
			damaged[at+at/page%3*8+i] = byte(random.Uint32())
		}
		name := saved(t, damaged)
		if lines, err := read(name); err != nil {
			assert.ErrorContains(t, err, name)
			noticed++
		} else {
			assert.Len(t, lines, 300, "revisions were lost in silence")
		}
	}
	assert.Positive(t, noticed)
}
