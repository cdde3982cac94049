package usage

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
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
	// source says how to stop the pile from growing.
	source string
	// word fills in a finding's summary, and the remedy and command for the objects that are there.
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
		source: "Have whatever upgrades it pass --history-max, or set helm.maxHistory in its fleet.yaml: " +
			"the next upgrade then removes the old ones.",
		word: func(f *Finding, release string) {
			f.Summary = fmt.Sprintf("The Helm release %s/%s keeps %d revisions in %s", f.Namespace, release, f.Objects,
				f.Resource)
			f.Remedy = "Deleting the superseded ones leaves the workload alone, but you cannot roll back to them."
			f.Command = fmt.Sprintf("kubectl -n %s delete %s -l %s", printers.ShellWord(f.Namespace), f.Resource,
				printers.ShellWord("owner=helm,status=superseded,name="+release))
		},
	}, {
		name:      "cluster-registrations",
		resources: []schema.GroupResource{{Group: fleet.Group, Resource: "clusterregistrations"}},
		usual:     10, // An agent makes one each time that it registers, and only the last is needed.
		owner: func(i item) string {
			if cluster := text(i.json(), "status", "clusterName"); cluster != "" {
				return "the cluster " + cluster
			}
			return "no cluster yet"
		},
		source: "An agent makes one each time that it registers: " +
			"read the log of fleet-agent downstream for why it keeps doing so.",
		word: func(f *Finding, owner string) {
			f.Summary = fmt.Sprintf("%d ClusterRegistrations in %s are for %s", f.Objects, f.Namespace, owner)
			f.Remedy = "Fleet's CLI deletes those that a granted one has replaced, " +
				"with their service accounts and roles."
			f.Command = "fleet cleanup clusterregistration"
		},
	},
}

type pile struct {
	place
	rule  *pileRule
	owner string
}

type piles map[pile]*heap

func (p piles) add(i item) {
	for _, rule := range pileRules {
		if !slices.Contains(rule.resources, i.resource) {
			continue
		}
		if key := (pile{i.place, rule, rule.owner(i)}); key.owner != "" {
			p[key] = p[key].with(i, i.created)
		}
	}
}

func (p piles) findings(now time.Time) (found []Finding) {
	for pile, all := range p {
		if all.Objects > pile.rule.usual {
			f := Finding{
				Type:      pile.rule.name,
				Resource:  pile.resource.String(),
				Namespace: pile.namespace,
				Objects:   all.Objects,
				Bytes:     all.Bytes,
			}
			pile.rule.word(&f, pile.owner)
			source := pile.rule.source
			if !all.growing(now) {
				source = all.quiet(now)
			}
			f.Remedy = strings.TrimSpace(source + " " + f.Remedy + " " + all.finalizerWarning())
			found = append(found, f)
		}
	}
	return found
}

// Any resource is pointed out from these counts on.
const manyInNamespace, manyInCluster = 1000, 10_000

// crowds finds piles of any resource by count alone, leaving out the held objects and what the other findings explain.
func (t *counter) crowds(explained []Finding) (found []Finding) {
	consider := func(at place, all *heap, many int64) {
		resource, rest := at.resource.String(), all.Objects-all.held
		if rest < many {
			return
		}
		for _, f := range slices.Concat(explained, found) {
			if f.Resource == resource && f.Namespace == cmp.Or(at.namespace, f.Namespace) {
				rest -= f.Objects
			}
		}
		if rest >= many {
			found = append(found, crowd(at, all, t.now))
		}
	}
	resources := map[place]*heap{}
	for at, all := range t.places {
		if at.resource.Empty() {
			continue
		}
		if at.namespace != "" && at.namespace != unknownNamespace {
			consider(at, all, manyInNamespace)
		}
		everywhere := place{resource: at.resource}
		resources[everywhere] = cmp.Or(resources[everywhere], &heap{})
		resources[everywhere].Totals.add(all.Totals)
		resources[everywhere].merge(&all.traits)
	}
	for at, all := range resources {
		consider(at, all, manyInCluster)
	}
	return found
}

func crowd(at place, all *heap, now time.Time) Finding {
	f := Finding{
		Type: "many-objects", Resource: at.resource.String(), Namespace: at.namespace, Objects: all.Objects,
		Bytes:   all.Bytes,
		Summary: fmt.Sprintf("There are %d %s", all.Objects, at.resource), Remedy: all.remedy(now),
	}
	command, where := "kubectl get "+printers.ShellWord(f.Resource)+" --sort-by .metadata.creationTimestamp", " -A"
	if all.growing(now) {
		f.Remedy += " A sample names their writer."
		command, where = "bundleguard top --sample 60s --resource "+printers.ShellWord(f.Resource), ""
	}
	if at.namespace != "" {
		f.Summary, where = f.Summary+" in "+at.namespace, " -n "+printers.ShellWord(at.namespace)
	}
	f.Command = command + where
	return f
}
