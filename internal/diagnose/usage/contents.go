package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

func fleetResource(kind string) schema.GroupResource {
	return schema.GroupResource{Group: fleet.Group, Resource: config.Defaults().Kinds.Get(fleet.Group, kind).Resource}
}

var contentResource = fleetResource(fleet.Content)

// contentUsers gives, for each resource that can refer to Contents, the names of those that an object does.
var contentUsers = map[schema.GroupResource]func(document []byte) []string{
	// A deployment ID is the Content's name, a colon, and a hash of the options.
	fleetResource(fleet.BundleDeployment): func(document []byte) []string {
		deployed, _, _ := strings.Cut(text(document, "spec", "deploymentID"), ":")
		staged, _, _ := strings.Cut(text(document, "spec", "stagedDeploymentID"), ":")
		return []string{deployed, staged}
	},
	// A Content is named after the sum of its Bundle's files, and is stored before the first BundleDeployment is.
	fleetResource(fleet.Bundle): func(document []byte) []string {
		return []string{fmt.Sprintf("%.63s", "s-"+text(document, "status", "resourcesSha256Sum"))}
	},
}

// contents finds the Contents that nothing refers to.
type contents struct {
	sizes map[string]int64
	used  map[string]bool
	// partial means that some user of Contents went unread, so that none can be called unused.
	partial bool
}

func (c *contents) add(i item) {
	if i.resource.Group != fleet.Group {
		return
	}
	if i.resource == contentResource {
		c.sizes[i.name] = i.bytes
	} else if uses := contentUsers[i.resource]; uses != nil {
		document := i.json()
		c.partial = c.partial || document == nil
		for _, name := range uses(document) {
			c.used[name] = true
		}
	}
}

// missed notes that not all of a resource's objects were seen.
func (c *contents) missed(resource schema.GroupResource) {
	c.partial = c.partial || contentUsers[resource] != nil
}

func (c *contents) findings() []Finding {
	unused := slices.DeleteFunc(slices.Sorted(maps.Keys(c.sizes)), func(name string) bool { return c.used[name] })
	if c.partial || len(unused) == 0 {
		return nil
	}
	slices.SortStableFunc(unused, func(a, b string) int { return cmp.Compare(c.sizes[b], c.sizes[a]) })
	const inCommand = 10
	f := Finding{
		Type: "unused-contents", Resource: contentResource.String(), Objects: int64(len(unused)), Names: unused,
		Summary: "No Bundle or BundleDeployment refers to " + render.Count(len(unused), fleet.Content),
		Remedy:  "One can look unused for a moment during a rollout, so delete only those that a later run against the cluster names too.",
		Command: "kubectl delete " + contentResource.String() + " --",
	}
	if len(unused) > inCommand {
		f.Remedy += fmt.Sprintf(" The command takes the largest %d, and -o json lists them all.", inCommand)
	}
	for i, name := range unused {
		if f.Bytes += c.sizes[name]; i < inCommand {
			f.Command += " " + render.ShellWord(name)
		}
	}
	return []Finding{f}
}
