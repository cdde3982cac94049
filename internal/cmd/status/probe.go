package status

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

var probeAnswer = regexp.MustCompile(`^bundleguard: probe reached (/\w+) in mode (\w+)`)

// Probe is what became of a dry run.
type Probe struct {
	Namespace string `json:"namespace"`
	// Reached lists the hooks that answered.
	Reached []string `json:"reached"`
	Mode    string   `json:"mode,omitempty"`
}

// registration is what the mutating webhook configuration says of Bundles.
type registration struct {
	missing     bool
	takesCreate bool
	namespaces  []string
}

// readRegistration only helps to choose a namespace for the dry run, so a missing right to read is no error.
func readRegistration(ctx context.Context, cluster *kube.Cluster) (found registration) {
	configuration, err := cluster.Admission.MutatingWebhookConfigurations().Get(ctx, kube.GuardName,
		metav1.GetOptions{})
	if err != nil {
		return registration{missing: apierrors.IsNotFound(err)}
	}
	for _, hook := range configuration.Webhooks {
		for _, rule := range hook.Rules {
			if !slices.Contains(rule.Resources, "bundles/status") {
				continue
			}
			found.takesCreate = slices.Contains(rule.Operations, admissionv1.Create)
			if hook.NamespaceSelector == nil {
				continue
			}
			for _, expression := range hook.NamespaceSelector.MatchExpressions {
				if expression.Key == corev1.LabelMetadataName && expression.Operator == metav1.LabelSelectorOpIn {
					found.namespaces = expression.Values
				}
			}
		}
	}
	return found
}

// send creates a Bundle in a dry run. An answer from a hook counts even if something else then refuses it.
func send(ctx context.Context, cluster *kube.Cluster, namespace string) (*Probe, error) {
	body := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},"spec":{}}`, apiVersion, fleet.Bundle,
		admission.ProbeName)
	probe := &Probe{Namespace: namespace, Reached: []string{}}
	return probe, probe.dryRun(ctx,
		bundles(cluster, http.MethodPost, namespace).SetHeader("Content-Type", "application/json").Body([]byte(body)))
}

// sendStatus patches nothing into the status of any one Bundle, in a dry run, since only status writes go to /mutate.
func (p *Probe) sendStatus(ctx context.Context, cluster *kube.Cluster) (found bool, err error) {
	list, err := bundles(cluster, http.MethodGet, p.Namespace).Param("limit", "1").
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
	for _, item := range rawjson.All(rawjson.Get(list, "items")) {
		name := rawjson.String(rawjson.Get(item, "metadata", "name"))
		return true, p.dryRun(ctx, bundles(cluster, http.MethodPatch, p.Namespace).Name(name).SubResource("status").
			Param("fieldManager", admission.ProbeName).SetHeader("Content-Type",
			string(types.MergePatchType)).Body([]byte("{}")))
	}
	return false, err
}

const apiVersion = fleet.Group + "/" + fleet.Version

func bundles(cluster *kube.Cluster, verb, namespace string) *rest.Request {
	return cluster.Core.RESTClient().Verb(verb).AbsPath("/apis", apiVersion).Namespace(namespace).Resource("bundles")
}

func (p *Probe) dryRun(ctx context.Context, request *rest.Request) error {
	result := request.Param("dryRun", metav1.DryRunAll).Do(ctx)
	err := result.Error()
	for _, warning := range result.Warnings() {
		if answer := probeAnswer.FindStringSubmatch(warning.Text); answer != nil {
			p.Reached, p.Mode, err = append(p.Reached, answer[1]), answer[2], nil
		}
	}
	slices.Sort(p.Reached)
	p.Reached = slices.Compact(p.Reached)
	return err
}

// probeAny tries namespaces until one takes the dry run. A missing right says more than a missing namespace.
func probeAny(ctx context.Context, cluster *kube.Cluster, namespaces []string) (probe *Probe, err error) {
	for _, namespace := range namespaces {
		tried, failure := send(ctx, cluster, namespace)
		if failure == nil {
			return tried, nil
		}
		if err == nil || apierrors.IsNotFound(err) {
			err = failure
		}
	}
	return nil, cluster.Explain(err, kube.Attempt{
		To: "create a Bundle as a dry run in " + strings.Join(namespaces, " or "),
		IfForbidden: "a dry run takes the real right to create, which a read-only role must not have, " +
			"so run this as an admin",
		IfMissing: "Fleet's CRDs or that namespace are missing; use --context to pick Rancher's local cluster, " +
			"or pass --probe-namespace",
	})
}

func (r *Report) checkProbe(ctx context.Context, o Options, answers []adminapi.Answer[adminapi.Status]) {
	registered := readRegistration(ctx, o.Cluster)
	namespaces := []string{"fleet-local", "fleet-default", metav1.NamespaceDefault}
	if o.ProbeNamespace != "" {
		namespaces = []string{o.ProbeNamespace}
	} else if len(registered.namespaces) > 0 {
		namespaces = registered.namespaces
	}

	var err error
	r.Probe, err = probeAny(ctx, o.Cluster, namespaces)
	tried, untried := true, error(nil)
	if err == nil && !slices.Contains(r.Probe.Reached, "/mutate") {
		tried, untried = r.Probe.sendStatus(ctx, o.Cluster)
	}
	state := describeProbe(r.Probe, answers)
	const unguarded = "Check the guard's pods, its Service and the caBundle, and that the API server may reach its port"
	switch {
	case apierrors.IsNotFound(err):
		r.add("called", Problem, "%v", err)
	case err != nil:
		r.add("called", Unknown, "%v. %s", err, lastCall(answers))
	case len(r.Probe.Reached) == 0 && registered.missing:
		r.add("called", Problem, "a dry run in %s reached no hook, and there is no webhook configuration %q. "+
			"Install or upgrade the chart", r.Probe.Namespace, kube.GuardName)
	case len(r.Probe.Reached) == 0:
		r.add("called", Problem, "a dry run in %s reached no hook, so writes pass unguarded. %s", r.Probe.Namespace,
			unguarded)
	case untried != nil:
		r.add("called", Unknown, "a dry run in %s reached /validate %s, and the one for /mutate failed: %v",
			r.Probe.Namespace, state, untried)
	case !tried && !registered.takesCreate:
		r.add("called", OK, "a dry run in %s reached /validate %s; "+
			"there is no Bundle there to try /mutate with", r.Probe.Namespace, state)
	case len(r.Probe.Reached) == 1:
		r.add("called", Problem, "a dry run in %s reached only %s, so the other hook is bypassed. %s",
			r.Probe.Namespace, r.Probe.Reached[0], unguarded)
	default:
		r.add("called", OK, "a dry run in %s reached %s %s", r.Probe.Namespace, printers.List(r.Probe.Reached),
			state)
	}
}

// describeProbe says in which state the dry run found the guard. A paused guard answers it as in observe mode.
func describeProbe(probe *Probe, answers []adminapi.Answer[adminapi.Status]) string {
	mode := cmp.Or(probe, &Probe{}).Mode
	paused := slices.ContainsFunc(answers, func(a adminapi.Answer[adminapi.Status]) bool { return a.Value.Paused })
	if paused && mode == string(config.Observe) {
		return "while paused"
	}
	return "in mode " + mode
}

// lastCall is the evidence that is left to someone who may not send the dry run.
func lastCall(answers []adminapi.Answer[adminapi.Status]) string {
	var ages []time.Duration
	for _, answer := range answers {
		if last := answer.Value.Seen.LastWrite; !last.IsZero() {
			ages = append(ages, answer.Value.Now.Sub(last))
		}
	}
	if len(ages) == 0 {
		return "No replica that answered has seen a write"
	}
	return "The guard last saw a real write " + printers.Duration(slices.Min(ages)) + " ago"
}
