package admission_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

func TestVerdictsOnSize(t *testing.T) {
	large := stored()
	grow(large)
	larger := large.DeepCopy()
	larger.Spec.Resources[0].Content += "more"
	labelled := func(b *fixture.Bundle) []byte {
		b = b.DeepCopy()
		b.Labels["l"] = strings.Repeat("x", 30_000)
		return fixture.JSON(b)
	}
	for _, c := range []struct {
		name, config string
		write        reviews.Write
		want         string
	}{
		{"growing over the limit", "", oversized, "change reject size-limit"},
		{"created over the limit", "", create("shop", grow), "change reject size-limit"},
		{"a BundleDeployment created over it", "", deployment(create("shop", grow)), "change reject size-limit"},
		{"a BundleDeployment growing over it", "", deployment(oversized), "change pass size-warning"},
		{"already over it", "", reviews.Write{Stored: fixture.JSON(large), Incoming: fixture.JSON(larger)},
			"change pass size-warning"},
		{"over it while being deleted", "", deleting(oversized), "change pass"},
		{"over it with a finalizer", "", edit("", func(b *fixture.Bundle) { grow(b); b.Finalizers = []string{"f"} }),
			"change reject size-limit"},
		{"over it by a label", "", edit("", func(b *fixture.Bundle) { b.Labels["l"] = strings.Repeat("x", 30_000) }),
			"change pass size-warning"},
		{"over it by a finalizer", "",
			edit("", func(b *fixture.Bundle) { b.Finalizers = []string{strings.Repeat("x", 30_000)} }), "change pass " +
				"size-warning"},
		{"over it among many labels", "", edit("", func(b *fixture.Bundle) {
			grow(b)
			for i := range 100 {
				b.Labels[fmt.Sprint("l", i)] = "x"
			}
		}), "change reject size-limit"},
		{"growing once labels have taken it over", "",
			reviews.Write{Stored: labelled(stored()), Incoming: labelled(large)}, "change reject size-limit"},
		{"Rancher's own", "", as(fixture.RancherUser, oversized), "change pass size-warning"},
		{"Fleet's agent", "", create("fleet-agent-local", grow), "change pass size-warning"},
		{"the agent's name from another writer", "", as(gitJob, create("fleet-agent-local", grow)),
			"change reject size-limit"},
		{"a large status", "",
			edit("status", func(b *fixture.Bundle) { b.Status.ResourcesSHA256Sum = strings.Repeat("x", 30_000) }),
			"change pass"},
		{"a status near etcd's limit", "",
			edit("status", func(b *fixture.Bundle) { b.Status.ResourcesSHA256Sum = strings.Repeat("x", 1_500_000) }),
			"change pass etcd-limit"},
	} {
		assert.Equal(t, c.want,
			strings.SplitN(verdict(newEngine(t, tight+c.config).Admit(request(t, c.write))), " ", 2)[1], c.name)
	}
}

func TestTheLimitIsExact(t *testing.T) {
	r := request(t, create("shop", grow))
	for limit, want := range map[int]admission.Action{
		r.Incoming.Size(): admission.Pass, r.Incoming.Size() - 1: admission.Reject,
	} {
		if got := newEngine(t, fmt.Sprintf("size: {limit: %d}", limit)).Admit(r); got.Action != want {
			t.Errorf("%d bytes against %d: %s", got.Size, limit, got.Action)
		}
	}
}

func TestSizeMessages(t *testing.T) {
	size := request(t, oversized).Incoming.Size()
	tooLarge := fmt.Sprintf("Bundle fleet-default/shop is 29.7 KiB (%d bytes), "+
		"over the limit of 20.0 KiB (20480 bytes). ", size) +
		`Largest files: "big\n\x1b.yaml" (29.3 KiB), "small" (1 B). Ways out: list unneeded files in .fleetignore; ` +
		`use OCI storage (Fleet v0.13 and later); ` +
		`add this to size.exceptions in bundleguard's config: {namespace: 'fleet-default', name: 'shop', limit: ` +
		`32Ki, until: 2001-10-09, reason: WHY}`
	enforced := newEngine(t, tight).Admit(request(t, oversized))
	if enforced.Code != 413 || enforced.Message != "bundleguard: refused: "+tooLarge || enforced.Warnings != nil {
		t.Errorf("enforce: %d %s %q", enforced.Code, enforced.Message, enforced.Warnings)
	}
	if got := newEngine(t, tight+"mode: warn").Admit(
		request(t, oversized),
	).Warnings; !slices.Equal(
		got,
		[]string{"bundleguard: would refuse: " + tooLarge},
	) {
		t.Errorf("warn: %q", got)
	}
	if got := newEngine(t, tight+"mode: observe").Admit(request(t, oversized)).Warnings; got != nil {
		t.Errorf("observe: %q", got)
	}
}

func sized(name string, size int) reviews.Write {
	return reviews.Write{Incoming: fixture.JSON(reviews.Bundle(name, size))}
}

func TestTheDefaultTakesKubePrometheusStackAndSaysWhatIsLeft(t *testing.T) {
	d := newEngine(t, "").Admit(request(t, sized("shop", 1_402_600)))
	assert.Equal(t, []string{"bundleguard: Bundle fleet-default/shop is 1.34 MiB, " +
		"which leaves 166 KiB for status below etcd's limit of 1.50 MiB. " +
		"etcd stores all of it again on every change; the limit is 1.41 MiB"}, d.Warnings)
}

func TestARefusalTotalsChartsAndOffersNoExceptionPastEtcdsLimit(t *testing.T) {
	twoVersions := create("shop", func(b *fixture.Bundle) {
		b.Spec.Resources = nil
		for _, chart := range []string{".chart/aaaaaaaaaaaa/app/", ".chart/bbbbbbbbbbbb/app/"} {
			b.Spec.Resources = append(b.Spec.Resources, fixture.File{Name: chart + "Chart.yaml"})
			for i := range 400 {
				b.Spec.Resources = append(
					b.Spec.Resources,
					fixture.File{
						Name:     fmt.Sprint(chart, "crds/", i),
						Content:  strings.Repeat("x", 2000),
						Encoding: "base64+gz",
					},
				)
			}
		}
	})
	message := newEngine(t, "").Admit(request(t, twoVersions)).Message
	assert.Contains(t, message, `Charts: ".chart/aaaaaaaa/app" (812 KiB in 401 files), `+
		`".chart/bbbbbbbb/app" (812 KiB in 401 files). Largest folders: ".chart/aaaaaaaa/app/crds"`)
	assert.Contains(t, message, "Sizes include 1.53 MiB of base64. Ways out: keep one chart")
	assert.NotContains(t, message, ".fleetignore")
	assert.NotContains(t, message, "size.exceptions")
	assert.Contains(t, newEngine(t, "size: {etcdLimit: 2Mi}").Admit(request(t, twoVersions)).Message, "size.exceptions")
}

func TestAnExceptionHoldsForItsObjectsUpToItsLimitUntilItsEnd(t *testing.T) {
	engine := newEngine(t,
		"size: {limit: 20Ki, exceptions: [{name: shop, limit: 1500Ki, until: 2001-09-09, reason: being split}]}")
	grown := func(from, to int) reviews.Write {
		return reviews.Write{Stored: sized("shop", from).Incoming, Incoming: sized("shop", to).Incoming}
	}
	admit := func(w reviews.Write) *admission.Decision { return engine.Admit(request(t, w)) }

	d := admit(sized("shop", 30_000))
	assert.Equal(t, "validate change pass size-exception", verdict(d))
	assert.Contains(t, strings.Join(d.Warnings, ""),
		`passes by an exception until 2001-09-09T23:59:59Z ("being split")`)
	assert.Equal(t, admission.RuleSizeException, admit(grown(30_000, 1_500_000)).Rule, "also near etcd's limit")
	assert.Equal(t, admission.RuleSizeLimit, admit(grown(30_000, 1_550_000)).Rule)
	assert.Equal(t, admission.RuleSizeLimit, admit(sized("other", 30_000)).Rule)
	assert.Empty(t, admit(sized("shop", 5000)).Rule, "it is not used below size.limit")

	engine.Now = func() time.Time { return time.Date(2001, 9, 10, 0, 0, 0, 0, time.UTC) }
	assert.Contains(t, admit(sized("shop", 30_000)).Message, "Its exception ended at 2001-09-09T23:59:59Z")
	assert.Equal(t, admission.RuleSizeWarning, admit(grown(30_000, 31_000)).Rule, "what is stored is never locked")
}

func TestFleetIsRefusedOnlyWhileNoBundleCanHaveMoved(t *testing.T) {
	const moved, refused = admission.RuleSizeMoved, admission.RuleSizeLimit
	created := as(gitJob, create("new", grow))
	byHand := as("ops",
		create("new", func(b *fixture.Bundle) { grow(b); b.ManagedFields[0].Manager = "fleet-linux-amd64" }))
	deleted := func(change func(*fixture.Bundle)) reviews.Write {
		return reviews.Write{Stored: create("old", change).Incoming}
	}
	after := func(w reviews.Write) func(*admission.Engine) {
		return func(e *admission.Engine) { assert.False(t, e.Decide(admission.Validate, request(t, w)).Refused()) }
	}
	dryRun, elsewhere := deleted(asIs), deleted(func(b *fixture.Bundle) { b.Labels[fixture.RepoLabel] = "other" })
	dryRun.DryRun = true
	tenMinutesAfter := func(event func(*admission.Engine)) func(*admission.Engine) {
		return func(e *admission.Engine) {
			event(e)
			later := e.Now().Add(10 * time.Minute)
			e.Now = func() time.Time { return later }
		}
	}
	oneOfItsDeployments := reviews.Write{
		Kind:     "BundleDeployment",
		Incoming: fixture.JSON(fixture.NewBundleDeployment(stored(), "ns", "east")),
	}
	oneOfItsDeployments.Incoming = bytes.Replace(oneOfItsDeployments.Incoming, []byte(`"spec":{`),
		[]byte(`"spec":{"values":"`+strings.Repeat("x", 30_000)+`",`), 1)

	for _, c := range []struct {
		name   string
		before func(*admission.Engine)
		write  reviews.Write
		want   admission.Rule
	}{
		{"a move", after(deleted(asIs)), created, moved},
		{"a merge into another Bundle", after(deleted(asIs)), as(gitJob, oversized), moved},
		{"a move from another GitRepo", after(elsewhere), created, moved},
		{"a move by hand", after(deleted(asIs)), byHand, moved},
		{"a moved Bundle's BundleDeployment", after(deleted(asIs)), oneOfItsDeployments, moved},
		{"a deletion that only the finalizer shows", after(deleting(unchanged)), created, moved},
		{"a new guard", (*admission.Engine).MayHaveMissedDeletes, created, moved},
		{"two replicas", func(e *admission.Engine) { e.Replicas = 2 }, created, moved},

		{"nothing was deleted", after(unchanged), created, refused},
		{"nor for a BundleDeployment", after(unchanged), oneOfItsDeployments, refused},
		{"an old deletion", tenMinutesAfter(after(deleted(asIs))), created, refused},
		{"a guard that has run for a while", tenMinutesAfter((*admission.Engine).MayHaveMissedDeletes), created,
			refused},
		{"a dry run", after(dryRun), created, refused},
		{"a Bundle of no GitRepo was deleted", after(deleted(func(b *fixture.Bundle) { b.Labels = nil })), created,
			refused},
		{"not from fleet apply", after(deleted(asIs)), as("ops", created), refused},
		{"too large for etcd", after(deleted(asIs)), as(gitJob, sized("new", 1_600_000)), refused},
	} {
		engine := newEngine(t, tight)
		c.before(engine)
		d := engine.Admit(request(t, c.write))
		assert.Equal(t, c.want, d.Rule, c.name)
		assert.Equal(t, c.want == moved, strings.Contains(fmt.Sprint(d.Warnings), "may have moved"), c.name)
	}
}
