package usage

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

var (
	secrets    = schema.GroupResource{Resource: "secrets"}
	configMaps = schema.GroupResource{Resource: "configmaps"}
)

// pileRule knows one way in which objects pile up under an owner that needs few of them.
type pileRule struct {
	name      string
	resources []schema.GroupResource
	// usual is the most that one owner has when all is well.
	usual int64
	// owner is empty for an object that the rule is not about.
	owner func(item) string
	// word fills in a finding's summary, remedy and command.
	word func(f *Finding, owner string)
}

// helmRelease matches the names that Helm stores revisions under. Going by name works for encrypted Secrets too.
var helmRelease = regexp.MustCompile(`^sh\.helm\.release\.v1\.(.+)\.v\d+$`)

var pileRules = []*pileRule{
	{
		name: "helm-history", resources: []schema.GroupResource{secrets, configMaps},
		usual: 10, // The default of helm upgrade --history-max.
		owner: func(i item) string {
			if name := helmRelease.FindStringSubmatch(i.name); name != nil {
				return name[1]
			}
			return ""
		},
		word: func(f *Finding, release string) {
			f.Summary = fmt.Sprintf("The Helm release %s/%s keeps %d revisions in %s", f.Namespace, release, f.Objects, f.Resource)
			f.Remedy = "Have whatever upgrades it pass --history-max, or set helm.maxHistory in its fleet.yaml: the next upgrade then removes " +
				"the old ones. Deleting the superseded ones leaves the workload alone, but you cannot roll back to them."
			f.Command = fmt.Sprintf("kubectl -n %s delete %s -l %s", render.ShellWord(f.Namespace), f.Resource,
				render.ShellWord("owner=helm,status=superseded,name="+release))
		},
	}, {
		name: "cluster-registrations", resources: []schema.GroupResource{{Group: fleet.Group, Resource: "clusterregistrations"}},
		usual: 10, // An agent makes one each time that it registers, and only the last is needed.
		owner: func(i item) string {
			if cluster := text(i.json(), "status", "clusterName"); cluster != "" {
				return "the cluster " + cluster
			}
			return "no cluster yet"
		},
		word: func(f *Finding, owner string) {
			f.Summary = fmt.Sprintf("%d ClusterRegistrations in %s are for %s", f.Objects, f.Namespace, owner)
			f.Remedy = "An agent makes one each time that it registers: read the log of fleet-agent downstream for why it keeps doing so. " +
				"Fleet's CLI deletes those that a granted one has replaced, with their service accounts and roles."
			f.Command = "fleet cleanup clusterregistration"
		},
	},
}

type pile struct {
	place
	rule  *pileRule
	owner string
}

type piles map[pile]Totals

func (p piles) add(i item) {
	for _, rule := range pileRules {
		if !slices.Contains(rule.resources, i.resource) {
			continue
		}
		if key := (pile{i.place, rule, rule.owner(i)}); key.owner != "" {
			p[key] = Totals{Objects: p[key].Objects + 1, Bytes: p[key].Bytes + i.bytes}
		}
	}
}

func (p piles) findings() (found []Finding) {
	for pile, totals := range p {
		if totals.Objects > pile.rule.usual {
			f := Finding{Type: pile.rule.name, Resource: pile.resource.String(), Namespace: pile.namespace, Objects: totals.Objects, Bytes: totals.Bytes}
			pile.rule.word(&f, pile.owner)
			found = append(found, f)
		}
	}
	return found
}

// Any resource is pointed out from these counts on.
const manyInNamespace, manyInCluster = 1000, 10_000

// crowds finds piles of any resource by count alone, leaving out what the other findings explain.
func crowds(places map[place]*Totals, resources []Row, explained []Finding) (found []Finding) {
	rest := func(resource, namespace string, objects int64) int64 {
		for _, f := range slices.Concat(explained, found) {
			if f.Resource == resource && f.Namespace == cmp.Or(namespace, f.Namespace) {
				objects -= f.Objects
			}
		}
		return objects
	}
	add := func(resource, namespace, where, flag string, totals Totals) {
		found = append(found, Finding{
			Type: "many-objects", Resource: resource, Namespace: namespace, Objects: totals.Objects, Bytes: totals.Bytes,
			Summary: fmt.Sprintf("There are %d %s%s", totals.Objects, resource, where),
			Remedy: "If that is more than you expect, stop whatever makes them, or have it expire them, before you delete the old ones. " +
				"A sample names their writer.",
			Command: "bundleguard top --sample 60s --resource " + render.ShellWord(resource) + flag,
		})
	}
	for at, totals := range places {
		resource := at.resource.String()
		named := at.namespace != "" && at.namespace != unknownNamespace
		if named && totals.Objects >= manyInNamespace && rest(resource, at.namespace, totals.Objects) >= manyInNamespace {
			add(resource, at.namespace, " in "+at.namespace, " -n "+render.ShellWord(at.namespace), *totals)
		}
	}
	for _, row := range resources {
		if row.Name != otherKeys && rest(row.Name, "", row.Objects) >= manyInCluster {
			add(row.Name, "", "", "", row.Totals)
		}
	}
	return found
}
