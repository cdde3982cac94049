package admission_test

import (
	"bytes"
	"fmt"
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
		{"5m", 10 * time.Second, 2, 5},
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
			first := admitWidget(
				t,
				engine,
				reviews.Write{
					Stored:   widget(`,"resourceVersion":"1"`, `"status":{"at":0}`),
					Incoming: widget("", `"status":{"at":1}`),
				},
			)
			require.Equal(t, admission.Pass, first.Action, "an object that is not known passes")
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
	report := reviews.Write{Incoming: widget("", `"text":"`+strings.Repeat("x", 4000)+`"`)}
	dryRun := report
	dryRun.DryRun = true
	var codes []int32
	for _, w := range []reviews.Write{
		dryRun, dryRun, dryRun, report, report, dryRun, report,
		as("system:serviceaccount:kube-system:root-ca-cert-publisher", report),
	} {
		codes = append(codes, admitWidget(t, engine, w).Code)
	}
	assert.Equal(t, []int32{0, 0, 0, 0, 0, 429, 429, 0}, codes)
	assert.Contains(t, admitWidget(t, engine, report).Message,
		"Widget.example.com are beyond their budget of 10.0 KiB and 1.00 KiB a second (rule create-budget)")
	now = now.Add(3 * time.Second)
	assert.Equal(t, "validate change pass", verdict(admitWidget(t, engine, report)))
}
