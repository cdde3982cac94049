package churn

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

// ContentOwners says whose each Content is, which no label does. A Content's count moves only after a BundleDeployment
// has begun or ceased to name it, so the write of that BundleDeployment tells. Of two owners with the same files, the
// last wins. It is safe for concurrent use.
type ContentOwners struct {
	owners *lru.Cache[string, contentOwner]
}

// NewContentOwners knows of no Content yet.
func NewContentOwners() ContentOwners {
	owners, _ := lru.New[string, contentOwner](maxContents) // It fails only for a size below one.
	return ContentOwners{owners}
}

// Attribute learns from a write of a BundleDeployment, and gives a write of a Content its GitRepo or HelmOp.
func (c ContentOwners) Attribute(d *admission.Decision) {
	switch {
	case d.Object.Kind == fleet.Content:
		owner, _ := c.owners.Get(d.Object.Name)
		d.Object.GitRepo, d.Object.HelmOp = owner.gitRepo, owner.helmOp
	case d.Object.Kind == fleet.BundleDeployment && d.Request.Subresource == "" && d.Counted():
		for _, version := range []*dedupe.Document{d.Request.Stored, d.Request.Incoming} {
			// A deployment ID is the Content's name, a colon, and a hash of the options.
			name, _, found := strings.Cut(rawjson.Name(rawjson.Get(version.Field("spec"), "deploymentID")), ":")
			if found {
				c.owners.Add(name, contentOwner{d.Object.GitRepo, d.Object.HelmOp})
			}
		}
	}
}
