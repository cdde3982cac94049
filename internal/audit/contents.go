package audit

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// maxContents bounds the memory, at about 300 bytes a Content.
const maxContents = 2048

type contentOwner struct{ gitRepo, helmOp string }

// contentOwners says whose each Content is, which no label does. A Content's count moves only after a BundleDeployment
// has begun or ceased to name it, so the write of that BundleDeployment tells. Of two owners with the same files, the
// last wins.
type contentOwners struct {
	*lru.Cache[string, contentOwner]
}

func newContentOwners() contentOwners {
	cache, _ := lru.New[string, contentOwner](maxContents) // It fails only for a size below one.
	return contentOwners{cache}
}

func (c contentOwners) note(d *admission.Decision) {
	if d.Object.Kind != fleet.BundleDeployment || d.Request.Subresource != "" || !d.Counted() {
		return
	}
	for _, version := range []*dedupe.Document{d.Request.Stored, d.Request.Incoming} {
		// A deployment ID is the Content's name, a colon, and a hash of the options.
		if name, _, found := strings.Cut(rawjson.Name(rawjson.Get(version.Field("spec"), "deploymentID")), ":"); found {
			c.Add(name, contentOwner{d.Object.GitRepo, d.Object.HelmOp})
		}
	}
}

func (c contentOwners) attribute(r *Record) {
	if r.Kind == fleet.Content {
		owner, _ := c.Get(r.Name)
		r.GitRepo, r.HelmOp = owner.gitRepo, owner.helmOp
	}
}
