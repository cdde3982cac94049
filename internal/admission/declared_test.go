package admission_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

const widgets = "kinds: [{group: example.com, kind: Widget, resource: widgets, %s}]\n"

// widget returns an object whose metadata and other fields are given as JSON members.
func widget(metadata, fields string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"namespace":"shop","name":"w","uid":"u"%s},%s}`, metadata, fields)
}

func admitWidget(t *testing.T, engine *admission.Engine, w reviews.Write) *admission.Decision {
	r := request(t, w)
	r.Group, r.Kind = "example.com", "Widget"
	return engine.Admit(r)
}

func TestDeclaredNoiseIsStoredBeforeItGetsOlderThanRefresh(t *testing.T) {
	for _, c := range []struct {
		refresh        string
		every          time.Duration
		replicas, want int
	}{
		{"5m", 10 * time.Second, 1, 4}, {"5m", 4 * time.Minute, 1, 100}, {"0", 10 * time.Second, 1, 1},
		{"5m", 10 * time.Second, 2, 8},
	} {
		now, version, storedAt := time.Unix(1e9, 0), 1, time.Unix(1e9, 0)
		var engines []*admission.Engine
		for range c.replicas {
			engine := newEngine(t, fmt.Sprintf(widgets, "noise: [lastUsedAt], refresh: "+c.refresh))
			engine.Now, engines = func() time.Time { return now }, append(engines, engine)
		}
		for i := range 100 {
			metadata := fmt.Sprintf(`,"resourceVersion":"%d"`, version)
			d := admitWidget(t, engines[i%c.replicas],
				reviews.Write{Stored: widget(metadata, `"lastUsedAt":0`), Incoming: widget(metadata, `"lastUsedAt":1`)})
			require.True(t, c.refresh == "0" || now.Sub(storedAt) <= 5*time.Minute, "%+v: %s old", c, now.Sub(storedAt))
			if !d.Enforced {
				version, storedAt = version+1, now
			}
			now = now.Add(c.every)
		}
		assert.Equal(t, c.want, version-1, "writes stored with %+v", c)
	}
}

func TestVerdictsOnADeclaredKind(t *testing.T) {
	const all = "noise: [status.at], unordered: [spec.hosts], size: {limit: 5Ki}"
	update := func(before, after string) reviews.Write {
		return reviews.Write{
			Stored:   widget(`,"resourceVersion":"2"`, before),
			Incoming: widget(`,"resourceVersion":"2"`, after),
		}
	}
	log := func(size int) string { return `"status":{"at":1,"log":"` + strings.Repeat("x", size) + `"}` }
	tick, grows := update(`"status":{"at":1}`, `"status":{"at":2}`), update(log(4000), log(6000))
	toStatus, finalized, newOwner, system := tick, update(log(6000), log(6000)), tick, grows
	toStatus.Subresource, finalized.Incoming = "status", widget(`,"finalizers":["example.com/keep"]`, log(6000))
	newOwner.Incoming = widget(`,"managedFields":[{"manager":"other"}]`, `"status":{"at":2}`)
	system.Incoming = bytes.Replace(grows.Incoming, []byte("shop"), []byte("kube-system"), 1)

	for _, c := range []struct {
		name, entry, config string
		write               reviews.Write
		want                string
	}{
		{"noise", all, "", tick, "mutate noise absorb noop"},
		{"noise, to the subresource", all, "", toStatus, "mutate noise absorb noop"},
		{"noise, which is never refused", all, "noop: {action: reject}", tick, "mutate noise absorb noop"},
		{"order", all, "", update(`"spec":{"hosts":[1,2]}`, `"spec":{"hosts":[2,1]}`), "mutate noise absorb noop"},
		{"noise and more", all, "", update(`"status":{"at":1}`, `"status":{"at":2,"ready":true}`),
			"mutate change pass"},
		{"noise and a new owner", all, "", newOwner, "mutate noise pass"},
		{"growth in status", all, "", grows, "mutate change reject size-limit"},
		{"growth, where nothing is patched", "size: {limit: 5Ki}", "", grows, "validate change reject size-limit"},
		{"more growth", all, "", update(log(6000), log(6001)), "mutate change reject size-limit"},
		{"a large new object", all, "", reviews.Write{Incoming: widget("", log(6000))},
			"validate change reject size-limit"},
		{"shrinking", all, "", update(log(7000), log(6000)), "mutate change pass"},
		{"a finalizer", all, "", finalized, "mutate change pass"},
		{"a deletion", all, "", deleting(grows), "mutate change pass"},
		{"a restore", all, "", as("system:serviceaccount:cattle-resources-system:rancher-backup", grows),
			"mutate change pass"},
		{"Rancher itself", all, "", as(fixture.RancherUser, grows), "mutate change reject size-limit"},
		{"kube-system", all, "", system, "mutate change pass exempt"},
		{"an exemption", all, "exempt: {namespaces: [shop]}", tick, "mutate noise pass exempt"},
		{"its own mode", all + ", mode: observe", "", tick, "mutate noise would_absorb noop"},
		{"its own mode, above the top one", all + ", mode: enforce", "mode: observe", tick, "mutate noise absorb noop"},
		{"a namespace's lesser mode", all + ", mode: enforce", "namespaces: {shop: {mode: warn}}", tick,
			"mutate noise would_absorb noop"},
		{"a namespace's greater mode", all + ", mode: observe", "namespaces: {shop: {mode: enforce}}", tick,
			"mutate noise would_absorb noop"},
	} {
		t.Run(c.name, func(t *testing.T) {
			engine := newEngine(t, fmt.Sprintf(widgets, c.entry)+c.config)
			for _, fields := range []string{`"status":{"at":1}`, `"spec":{"hosts":[2,1]},"status":{"at":0}`} {
				stored := widget(`,"resourceVersion":"1"`,
					strings.NewReplacer("2,1", "1,2", ":1}", ":0}").Replace(fields))
				first := admitWidget(t, engine, reviews.Write{Stored: stored, Incoming: widget("", fields)})
				require.Equal(t, admission.Pass, first.Action, "a field that is not known passes")
			}
			assert.Equal(t, c.want, verdict(admitWidget(t, engine, c.write)))
		})
	}
	engine := newEngine(t, fmt.Sprintf(widgets, all))
	assert.Contains(t, admitWidget(t, engine, grows).Message, `Its largest field is "status.log" (5.86 KiB)`)
	private := update(`"spec":{}`, `"spec":{"values":{"password":"`+strings.Repeat("x", 6000)+`"}}`)
	assert.Contains(t, admitWidget(t, engine, private).Message, `Its largest field is "spec.values" (`)
}

func TestCreatesAreHeldToTheKindsBudget(t *testing.T) {
	engine, now := newEngine(t, fmt.Sprintf(widgets, "creates: {bytes: 10Ki, bytesPerSecond: 1Ki}")), time.Unix(1e9, 0)
	engine.Now = func() time.Time { return now }
	report := func(name string) reviews.Write {
		text := widget("", `"text":"`+strings.Repeat("x", 4000)+`"`)
		return reviews.Write{Incoming: bytes.Replace(text, []byte(`"w"`), []byte(strconv.Quote(name)), 1)}
	}
	dryRun := report("dry")
	dryRun.DryRun = true
	var codes []int32
	for _, w := range []reviews.Write{
		dryRun, dryRun, dryRun, report("a"), report("a"), report("b"), dryRun, report("c"),
		as("system:serviceaccount:kube-system:root-ca-cert-publisher", report("d")),
	} {
		codes = append(codes, admitWidget(t, engine, w).Code)
	}
	assert.Equal(t, []int32{0, 0, 0, 0, 0, 0, 429, 429, 0}, codes)
	assert.Contains(t, admitWidget(t, engine, report("c")).Message,
		"Widget.example.com are beyond their budget of 10.0 KiB and 1.00 KiB a second (rule create-budget)")
	now = now.Add(3 * time.Second)
	assert.Equal(t, "validate change pass", verdict(admitWidget(t, engine, report("c"))))
}

func TestNoNoiseFieldLagsByMoreThanRefreshWhateverElseIsWritten(t *testing.T) {
	engine, now := newEngine(t, fmt.Sprintf(widgets, "noise: [seenAt, 'probes[].at']")), time.Unix(1e9, 0)
	engine.Now = func() time.Time { return now }
	// Each write patches one field with the second in which it is made. The last field is no noise.
	var stored [4]int
	version := 1
	text := func(v [4]int) []byte {
		return widget(fmt.Sprintf(`,"resourceVersion":"%d"`, version),
			fmt.Sprintf(`"seenAt":%d,"probes":[{"at":%d},{"at":%d}],"count":%d`, v[0], v[1], v[2], v[3]))
	}
	for second := 1; second <= 600; second++ {
		now = now.Add(time.Second)
		next := stored
		next[second%4] = second
		if !admitWidget(t, engine, reviews.Write{Stored: text(stored), Incoming: text(next)}).Enforced {
			stored, version = next, version+1
		}
		require.LessOrEqual(t, second-slices.Min(stored[:]), 30, "at %d, %v is stored", second, stored)
	}
	assert.LessOrEqual(t, version, 150+3*(2+600/28), "the noise is still thinned")
}

func TestBeyondUpdatesEachWriterGetsOneUpdateOfEachObjectInEachRefresh(t *testing.T) {
	const entry = "noise: [at], updates: {bytes: 1Ki, bytesPerSecond: 1}, above: 70%"
	engine, now, fullness := newEngine(t, fmt.Sprintf(widgets, entry)+"noop: {action: reject}"), time.Unix(1e9, 0), 0.0
	engine.Now, engine.EtcdFullness = func() time.Time { return now }, func() float64 { return fullness }
	version, ballast := 0, `,"ballast":"`+strings.Repeat("x", 1000)+`"`
	update := func(user, metadata, fields string) string {
		version++
		at := fmt.Sprintf(`,"resourceVersion":"%d"`, version)
		w := reviews.Write{
			User:     user,
			Stored:   widget(at, `"at":0`+ballast),
			Incoming: widget(at+metadata, fields+ballast),
		}
		return admitWidget(t, engine, w).String()
	}
	changes := func(user string, n int) (got []string) {
		for range n {
			got = append(got, update(user, "", `"at":0,"phase":"next"`))
		}
		return got
	}

	assert.NotContains(t, changes("loop", 10), "reject", "etcd's size is not known")
	fullness = 0.69
	assert.NotContains(t, changes("loop", 10), "reject")
	fullness = 0.7
	assert.Equal(t, []string{"pass", "pass", "reject", "reject"}, changes("loop", 4), "the budget, and then one more")
	assert.Equal(t, []string{"pass", "reject"}, changes("person", 2))
	assert.Equal(t, "pass", update("loop", "", `"at":0`), "identical")
	assert.Equal(t, "pass absorb", update("loop", "", `"at":1`)+" "+update("loop", "", `"at":2`), "noise")
	assert.Equal(t, "pass", update("loop", `,"finalizers":["example.com/keep"]`, `"at":0`))
	assert.Equal(t, "pass", update("loop", `,"ownerReferences":[{"name":"parent"}]`, `"at":0`))
	now = now.Add(29 * time.Second)
	assert.Equal(t, []string{"reject"}, changes("loop", 1))
	now = now.Add(time.Second)
	assert.Equal(t, []string{"pass", "reject"}, changes("loop", 2))
}
