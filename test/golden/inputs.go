package golden

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/etcdfile/etcdfiletest"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

// guard has what a released guard answers on each route of its admin address.
//
//go:embed guard
var guard embed.FS

// Guard starts a replica that gives the same answer to every question, and returns the flag that names it.
func (s *Suite) Guard() (flag string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // A run on the fixed clock ends only when its connections have.
		http.ServeFileFS(w, r, guard, "guard/"+path.Base(r.URL.Path)+".json")
	}))
	s.t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	// The stand-in is as long as the address, so lines break in the same places.
	s.addresses = append(s.addresses, address, fmt.Sprint("127.0.0.1:", 40001+len(s.addresses)/2))
	return " --url " + address
}

// Trace saves a sample loop, a rollout, a relabel and a Bundle that is too large; a kind of another controller that
// only moves a timestamp; and an object with a hostile name and more writers than are kept apart.
func (s *Suite) Trace(name string) {
	var text string
	s.onFixedClock(func() { text = trace() }) // Fixtures stamp their conditions with the time.
	s.Save(name, text)
}

func trace() string {
	writes := story.New()
	looping, deployments := story.Deployed("shop-web", 100_000, 2)
	writes.SampleLoop(looping, deployments, 0, 9)
	rolling, _ := story.Deployed("shop-db", 300_000, 1)
	writes.Rollout(rolling, 20)
	job := fixture.GitJobUser("fleet-default", "apps")
	writes.Update(job, rolling, func() { rolling.Labels["fleet.cattle.io/commit"] = strings.Repeat("c2", 20) })
	writes.Create("admin", fixture.NewBundle("fleet-default", "shop-huge", 1_500_000))
	for i := range 12 {
		fields := fmt.Sprintf(`"spec":{"text":%q},"status":{"checkedAt":"2026-03-01T12:01:%02dZ"}`, filler(40_000), i)
		writes.Put("scanner", "Report.example.com", "nightly", fields)
	}
	for i := range 6 {
		fields := fmt.Sprintf(`"data":{"HOSTILE":%q}`, filler(1000+i))
		writes.Put(fmt.Sprint("editor-", i), "ConfigMap", "HOSTILE", fields)
	}
	return withHostile(string(writes.Trace()))
}

// Snapshot saves an etcd database with a rewritten Bundle, one that is near the size limit, a pile of Secrets, an
// encrypted object, a deleted one, and one with a hostile name.
func (s *Suite) Snapshot(name string) {
	var writes []etcdfiletest.Write
	s.onFixedClock(func() { writes = revisions() })
	require.NoError(s.t, etcdfiletest.Create(name, slices.Values(writes)))
}

func revisions() (writes []etcdfiletest.Write) {
	put := func(key string, value []byte) {
		writes = append(writes, etcdfiletest.Write{Key: "/registry/" + key, Value: value})
	}
	object := func(kind, name string, size int) []byte {
		const format = `{"apiVersion":"v1","kind":%q,` +
			`"metadata":{"namespace":"apps","name":%q,"uid":%[2]q},"data":{"a":%q}}`
		return []byte(withHostile(fmt.Sprintf(format, kind, name, filler(size))))
	}
	rolling, _ := story.Deployed("shop-db", 50_000, 1)
	for ready := range 8 {
		put("fleet.cattle.io/bundles/fleet-default/shop-db", fixture.JSON(rolling.Progress(ready, 8)))
	}
	large, _ := story.Deployed("shop-large", 1_450_000, 1)
	put("fleet.cattle.io/bundles/fleet-default/shop-large", fixture.JSON(large))
	for i := range 1200 {
		name := fmt.Sprintf("token-%05d", i)
		put("secrets/apps/"+name, object("Secret", name, 1000+i))
	}
	put("secrets/vault/sealed", []byte("k8s:enc:aescbc:v1:key:"+filler(500)))
	put("configmaps/apps/deleted", object("ConfigMap", "deleted", 3000))
	put("configmaps/apps/deleted", nil)
	put("configmaps/apps/"+strings.ReplaceAll(Hostile, "/", ""), object("ConfigMap", "HOSTILE", 30_000))
	return writes
}

func filler(size int) string { return strings.Repeat("x", size) }

// withHostile puts Hostile in the place of the word HOSTILE in the strings of a JSON text.
func withHostile(text string) string {
	quoted, _ := json.Marshal(Hostile) // A string always encodes.
	return strings.ReplaceAll(text, "HOSTILE", string(quoted[1:len(quoted)-1]))
}
