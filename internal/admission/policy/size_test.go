package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

func TestVerdictsOnSize(t *testing.T) {
	large := stored()
	grow(large)
	larger := large.DeepCopy()
	larger.Spec.Resources[0].Content += "more"
	for _, c := range []struct {
		name, config string
		write        reviews.Write
		want         string
	}{
		{"growing over the limit", "", oversized, "change reject size-limit"},
		{"created over the limit", "", create("shop", grow), "change reject size-limit"},
		{"a BundleDeployment created over it", "", deployment(create("shop", grow)), "change reject size-limit"},
		{"a BundleDeployment growing over it", "", deployment(oversized), "change pass size-warning"},
		{"already over it", "", reviews.Write{Stored: fixture.JSON(large), Incoming: fixture.JSON(larger)}, "change pass size-warning"},
		{"over it while being deleted", "", deleting(oversized), "change pass"},
		{"over it with a finalizer", "", edit("", func(b *fixture.Bundle) { grow(b); b.Finalizers = []string{"f"} }), "change pass size-warning"},
		{"over it by a label", "", edit("", func(b *fixture.Bundle) { b.Labels["l"] = strings.Repeat("x", 30_000) }), "change pass size-warning"},
		{"Rancher's own", "", as(fixture.RancherUser, oversized), "change pass size-warning"},
		{"Fleet's agent", "", create("fleet-agent-local", grow), "change pass size-warning"},
		{"the agent's name from another writer", "", as(gitJob, create("fleet-agent-local", grow)), "change reject size-limit"},
		{"a large status", "", edit("status", func(b *fixture.Bundle) { b.Status.ResourcesSHA256Sum = strings.Repeat("x", 30_000) }), "change pass"},
		{"a status near etcd's limit", "", edit("status", func(b *fixture.Bundle) { b.Status.ResourcesSHA256Sum = strings.Repeat("x", 1_500_000) }), "change pass etcd-limit"},
	} {
		assert.Equal(t, c.want, strings.SplitN(verdict(spent(t, c.config).Admit(request(t, c.write))), " ", 2)[1], c.name)
	}
}

func TestTheLimitIsExact(t *testing.T) {
	r := request(t, create("shop", grow))
	for limit, want := range map[int]policy.Action{r.Incoming.Size(): policy.Pass, r.Incoming.Size() - 1: policy.Reject} {
		if got := newEngine(t, fmt.Sprintf("size: {limit: %d}", limit)).Admit(r); got.Action != want {
			t.Errorf("%d bytes against %d: %s", got.Size, limit, got.Action)
		}
	}
}

func TestSizeMessages(t *testing.T) {
	size := request(t, oversized).Incoming.Size()
	tooLarge := fmt.Sprintf("Bundle fleet-default/shop is 29.7 KiB (%d bytes), over the limit of 20.0 KiB (20480 bytes). ", size) +
		`Largest files: "big\n\x1b.yaml" (29.3 KiB), "small" (1 B). Ways out: list unneeded files in .fleetignore; keep one chart version ` +
		`in each Bundle; use OCI storage or a HelmOp (Fleet v0.13 and later); raise size.limit in bundleguard's config`
	enforced := spent(t, "").Admit(request(t, oversized))
	if enforced.Code != 413 || enforced.Message != "bundleguard: refused: "+tooLarge || enforced.Warnings != nil {
		t.Errorf("enforce: %d %s %q", enforced.Code, enforced.Message, enforced.Warnings)
	}
	if got := spent(t, "mode: warn").Admit(request(t, oversized)).Warnings; !slices.Equal(got, []string{"bundleguard: would refuse: " + tooLarge}) {
		t.Errorf("warn: %q", got)
	}
	if got := spent(t, "mode: observe").Admit(request(t, oversized)).Warnings; got != nil {
		t.Errorf("observe: %q", got)
	}

}
