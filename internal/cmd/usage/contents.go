package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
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
	all  map[string]item
	used map[string]bool
	// partial means that some user of Contents went unread, so that none can be called unused.
	partial bool
}

func (c *contents) add(i item) {
	if i.resource.Group != fleet.Group {
		return
	}
	if i.resource == contentResource {
		c.all[i.name] = item{bytes: i.bytes, lifecycle: i.lifecycle}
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

// unused names the Contents that nothing refers to, largest first: those that have been deleted already, or the others.
func (c *contents) unused(terminating bool) []string {
	if c.partial {
		return nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.all)),
		func(name string) bool { return c.used[name] || c.all[name].isTerminating() != terminating })
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(c.all[b].bytes, c.all[a].bytes) })
	return names
}

func (c *contents) findings() []Finding {
	unused := c.unused(false)
	if len(unused) == 0 {
		return nil
	}
	f := Finding{
		Type: "unused-contents", Resource: contentResource.String(), Objects: int64(len(unused)), Names: unused,
		Summary: "No Bundle or BundleDeployment refers to " + printers.Count(len(unused), fleet.Content),
		Remedy: "One can look unused for a moment during a rollout, " +
			"so delete only those that a later run against the cluster names too.",
	}
	var all lifecycleSummary
	for _, name := range unused {
		f.Bytes += c.all[name].bytes
		all.add(c.all[name].lifecycle, c.all[name].created)
	}
	command := "kubectl delete " + f.Resource
	if all.finalized > 0 {
		f.Remedy += " " + all.finalizerWarning() + " Run `bundleguard usage` again afterwards, to see which are held."
		command += " --wait=false"
	}
	f.offer(command + " --")
	return []Finding{f}
}

// offer sets the command, for the first few of the finding's names.
func (f *Finding) offer(command string) {
	const most = 10
	if len(f.Names) > most {
		f.Remedy += fmt.Sprintf(" The command takes the largest %d, and -o json lists them all.", most)
	}
	for _, name := range f.Names[:min(most, len(f.Names))] {
		command += " " + printers.ShellWord(name)
	}
	f.Command = command
}
