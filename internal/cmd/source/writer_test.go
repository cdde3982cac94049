package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/cause"
)

func managed(t *testing.T, entries ...string) *dedupe.Document {
	t.Helper()
	doc, err := dedupe.Read([]byte(`{"metadata":{"managedFields":[`+strings.Join(entries, ",")+`]}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func entry(manager, subresource string, second int, fields string) string {
	return fmt.Sprintf(`{"manager":%q,"subresource":%q,"time":"2026-03-01T12:00:%02dZ","fieldsV1":%s}`, manager,
		subresource, second, fields)
}

func TestWriterOf(t *testing.T) {
	const (
		drift   = `{"f:status":{"f:modifiedStatus":{}}}`
		display = `{"f:status":{"f:display":{"f:state":{}}}}`
		both    = `{"f:status":{"f:display":{"f:state":{}},"f:modifiedStatus":{}}}`
		commit  = `{"f:metadata":{"f:labels":{"f:fleet.cattle.io/commit":{}}}}`
	)
	agent, controller, job := entry("agent", "status", 1, drift), entry("controller", "status", 1, display),
		entry("job", "", 0, commit)
	for name, c := range map[string]struct {
		before, after           []string
		subresource, path, want string
	}{
		"a new stamp": {
			[]string{agent, controller}, []string{controller, entry("agent", "status", 2, drift)},
			"status", "status.modifiedStatus[].patch", "agent",
		},
		"within the same second": {
			[]string{agent, controller}, []string{agent, controller}, "status", "status.display.state", "controller",
		},
		"a field changes hands": {
			[]string{entry("agent", "status", 1, both)}, []string{agent, controller},
			"status", "status.display.state", "controller",
		},
		"a field is removed": {
			[]string{entry("agent", "status", 0, both), job}, []string{agent, job},
			"status", "status.display.state", "agent",
		},
		"removed with no stamp": {
			[]string{agent, controller}, []string{agent}, "status", "status.display.state", cause.UnknownWriter,
		},
		"removed by another": {
			[]string{entry("agent", "status", 1, both)}, []string{agent, entry("admin", "status", 2, `{}`)},
			"status", "status.display.state", "admin",
		},
		"a key with dots": {
			[]string{agent, job}, []string{agent, job}, "", "metadata.labels.fleet.cattle.io/commit", "job",
		},
		"no entry accounts": {[]string{agent}, []string{agent}, "", "spec.paused", cause.UnknownWriter},
	} {
		got := writerOf(managed(t, c.before...), managed(t, c.after...), c.subresource, []string{c.path})
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
	if got := writerOf(nil, managed(t, job), "", nil); got != "job" {
		t.Errorf("a create: %s", got)
	}
}
