package usage

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

var (
	secrets    = schema.GroupResource{Resource: "secrets"}
	configMaps = schema.GroupResource{Resource: "configmaps"}
)

// leftoverRule knows one way in which old objects are left over under an owner that needs few of them.
type leftoverRule struct {
	name      string
	resources []schema.GroupResource
	// usual is the most that one owner has when all is well.
	usual int64
	// owner is empty for an object that the rule is not about.
	owner func(item) string
	// prevention says how to stop more from being left over.
	prevention string
	// describe fills in a finding's summary, and the remedy and command for the objects that are there.
	describe func(f *Finding, owner string)
}

// helmRelease matches the names that Helm stores revisions under. Going by name works for encrypted Secrets too.
var helmRelease = regexp.MustCompile(`^sh\.helm\.release\.v1\.(.+)\.v\d+$`)

var leftoverRules = []*leftoverRule{
	{
		name: "helm-history", resources: []schema.GroupResource{secrets, configMaps},
		usual: 10, // The default of helm upgrade --history-max.
		owner: func(i item) string {
			if name := helmRelease.FindStringSubmatch(i.name); name != nil {
				return name[1]
			}
			return ""
		},
		prevention: "Have whatever upgrades it pass --history-max, or set helm.maxHistory in its fleet.yaml: " +
			"the next upgrade then removes the old ones.",
		describe: func(f *Finding, release string) {
			f.Summary = fmt.Sprintf("The Helm release %s/%s keeps %d revisions in %s", f.Namespace, release, f.Objects,
				f.Resource)
			f.Remedy = "Deleting the superseded ones leaves the workload alone, " +
				"but their values and manifests are lost, " +
				"so you cannot roll back to them."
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
		prevention: "An agent makes one each time that it registers: " +
			"read the log of fleet-agent downstream for why it keeps doing so.",
		describe: func(f *Finding, owner string) {
			f.Summary = fmt.Sprintf("%d ClusterRegistrations in %s are for %s", f.Objects, f.Namespace, owner)
			f.Remedy = "Fleet's CLI deletes those that a granted one has replaced, " +
				"with their service accounts and roles."
			f.Command = "fleet cleanup clusterregistration"
		},
	}, {
		name:      "finished-jobs",
		resources: []schema.GroupResource{{Group: batchv1.GroupName, Resource: "jobs"}},
		usual:     20, // A CronJob keeps four by default, and Fleet none that has succeeded.
		owner: func(i item) string {
			if i.owner.Kind == "" || !jobHasFinished(i.json()) {
				return ""
			}
			return i.owner.Kind + " " + i.owner.Name
		},
		prevention: "Their owner should remove them: lower a CronJob's history limits, have any other owner set " +
			"ttlSecondsAfterFinished, or for a GitRepo upgrade Fleet.",
		describe: func(f *Finding, owner string) {
			f.Summary = fmt.Sprintf("%d finished Jobs in %s belong to the %s", f.Objects, f.Namespace, owner)
			f.Remedy = "Deleting a Job deletes its Pods, and their logs are lost."
			f.Command = "kubectl get jobs --sort-by .metadata.creationTimestamp -n " + printers.ShellWord(f.Namespace)
			if strings.HasPrefix(owner, fleet.GitRepo+" ") {
				f.Remedy += " Fleet's CLI deletes every GitRepo's Jobs that have succeeded."
				f.Command = "fleet cleanup gitjob"
			}
		},
	},
}

func jobHasFinished(document []byte) bool {
	var conditions []batchv1.JobCondition
	// A Job that cannot be read has none.
	_ = json.Unmarshal(rawjson.Get(document, "status", "conditions"), &conditions)
	return slices.ContainsFunc(conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
}

type leftoverKey struct {
	place
	rule  *leftoverRule
	owner string
}

type leftovers map[leftoverKey]*objectSet

func (p leftovers) add(i item) {
	for _, rule := range leftoverRules {
		if !slices.Contains(rule.resources, i.resource) {
			continue
		}
		if key := (leftoverKey{i.place, rule, rule.owner(i)}); key.owner != "" {
			p[key] = p[key].with(i, i.created)
		}
	}
}

func (p leftovers) findings(now time.Time) (found []Finding) {
	for key, all := range p {
		if all.Objects > key.rule.usual {
			f := Finding{
				Type:      key.rule.name,
				Resource:  key.resource.String(),
				Namespace: key.namespace,
				Objects:   all.Objects,
				Bytes:     all.Bytes,
			}
			key.rule.describe(&f, key.owner)
			prevention := key.rule.prevention
			if !all.growing(now) {
				prevention = all.stoppedGrowing(now)
			}
			f.Remedy = strings.TrimSpace(prevention + " " + f.Remedy + " " + all.finalizerWarning())
			found = append(found, f)
		}
	}
	return found
}
