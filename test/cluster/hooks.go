package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// HookOptions say which writes reach a pair of webhooks.
type HookOptions struct {
	// Namespaces limits the hooks to these, of which the first must exist. Empty means all.
	Namespaces []string
	// SkipIdentical adds the match condition `object != oldObject`.
	SkipIdentical bool
	// AlsoValidate lists more of Fleet's resources for the validating hook, such as "gitrepos" or "gitrepos/status".
	AlsoValidate []string
	// BothHooks registers as the first release did: both hooks for all writes of Bundles and BundleDeployments.
	BothHooks bool
	// Contents sends Content's status too. That has no namespace, so it is the default only where Namespaces is empty.
	Contents bool
	// Config decides on the hook for commit labels and on the rules for declared kinds. StartGuard fills in the guard's
	// own.
	Config string
	// TimeoutSeconds defaults to 10, which leaves room for a busy machine.
	TimeoutSeconds int32
}

// Hooks is a registered pair of webhook configurations. Both fail open.
type Hooks struct {
	// Name is that of both configurations and both webhooks, as in the API server's metrics.
	Name string

	cluster        *Cluster
	probeNamespace string
}

// Register sends status writes to baseURL/mutate and others to baseURL/validate, as the chart does, and returns once
// the API server has had an answer from both. The server's certificate must come from the cluster's CA.
func (c *Cluster) Register(ctx context.Context, baseURL string, o HookOptions) (*Hooks, error) {
	h := &Hooks{Name: rand.String(8) + ".bundleguard.test", cluster: c, probeNamespace: metav1.NamespaceDefault}
	var selector *metav1.LabelSelector
	if len(o.Namespaces) > 0 {
		h.probeNamespace = o.Namespaces[0]
		selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: o.Namespaces},
		}}
	}
	var conditions []admissionv1.MatchCondition
	if o.SkipIdentical {
		conditions = []admissionv1.MatchCondition{{Name: "changed", Expression: "object != oldObject"}}
	}
	validated, mutated := []string{"bundles", "bundledeployments"},
		[]string{"bundles/status", "bundledeployments/status"}
	if o.BothHooks {
		validated = slices.Concat(validated, mutated)
		mutated = validated
	} else {
		mutated = append(mutated, "gitrepos/status", "helmops/status", "clustergroups/status")
		if o.Contents || len(o.Namespaces) == 0 {
			mutated = append(mutated, "contents/status")
		}
	}
	timeout := new(cmp.Or(o.TimeoutSeconds, 10))
	mutating := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: h.Name},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name:              h.Name,
			ClientConfig:      admissionv1.WebhookClientConfig{URL: new(baseURL + "/mutate"), CABundle: c.CA.PEM},
			Rules:             rules(mutated, admissionv1.Update),
			NamespaceSelector: selector, MatchConditions: conditions, TimeoutSeconds: timeout,
			FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
	m := mutating.Webhooks[0]
	validating := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: h.Name},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:              h.Name,
			ClientConfig:      admissionv1.WebhookClientConfig{URL: new(baseURL + "/validate"), CABundle: c.CA.PEM},
			Rules:             rules(slices.Concat(validated, o.AlsoValidate), admissionv1.Create, admissionv1.Update),
			NamespaceSelector: selector, MatchConditions: conditions, TimeoutSeconds: timeout,
			FailurePolicy: m.FailurePolicy, SideEffects: m.SideEffects,
			AdmissionReviewVersions: m.AdmissionReviewVersions,
		}},
	}
	deletes := validating.Webhooks[0]
	deletes.Name, deletes.Rules = "deletes."+h.Name, rules([]string{"bundles"}, admissionv1.Delete)
	deletes.MatchConditions = nil
	validating.Webhooks = append(validating.Webhooks, deletes)
	if err := addConfigured(o.Config, mutating, validating); err != nil {
		return nil, err
	}
	// The probe is made first, so that the hooks see nothing of it but dry runs.
	err := h.withProbe(ctx, func(probe *fixture.Bundle) error {
		if err := errors.Join(c.Client.Create(ctx, mutating), c.Client.Create(ctx, validating)); err != nil {
			return err
		}
		return h.waitForCalls(ctx, probe, 2, "code=200")
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("registering %s: %w", baseURL, err), h.remove(context.WithoutCancel(ctx)))
	}
	return h, nil
}

// addConfigured adds what the chart registers only for some configs.
func addConfigured(
	text string,
	mutating *admissionv1.MutatingWebhookConfiguration,
	validating *admissionv1.ValidatingWebhookConfiguration,
) error {
	parsed, err := config.Parse([]byte(text), nil)
	if err != nil {
		return err
	}
	byHook := map[string]*[]admissionv1.RuleWithOperations{
		"mutate":   &mutating.Webhooks[0].Rules,
		"validate": &validating.Webhooks[0].Rules,
	}
	for _, kind := range parsed.Kinds.Where(func(k *fleet.Kind) bool { return k.Declared }) {
		for _, route := range config.Routes(kind) {
			rule := rules([]string{route.Resource}, admissionv1.OperationType(route.Operation))[0]
			rule.APIGroups = []string{kind.Group}
			*byHook[route.Hook] = append(*byHook[route.Hook], rule)
		}
	}
	absorbs := func(s config.Settings) bool { return s.Commits == config.Absorb }
	if absorbs(parsed.Settings) || slices.ContainsFunc(slices.Collect(maps.Values(parsed.Namespaces)), absorbs) {
		commits := mutating.Webhooks[0]
		commits.Name, commits.Rules = "commits."+commits.Name, rules([]string{"bundles"}, admissionv1.Update)
		commits.MatchConditions = []admissionv1.MatchCondition{
			{Name: "only-the-commit", Expression: config.RelabelCondition},
		}
		mutating.Webhooks = append(mutating.Webhooks, commits)
	}
	return nil
}

// Unregister deletes both configurations, and returns once the API server has stopped calling the hooks.
func (h *Hooks) Unregister(ctx context.Context) error {
	if err := h.remove(ctx); err != nil {
		return err
	}
	return h.withProbe(ctx, func(probe *fixture.Bundle) error { return h.waitForCalls(ctx, probe, 0) })
}

// FailedOpen returns how many calls of these hooks the API server gave up on, letting the write through.
func (h *Hooks) FailedOpen(ctx context.Context) (int, error) {
	const name = "apiserver_admission_webhook_fail_open_count"
	metrics, err := h.cluster.APIServerMetrics(ctx, name)
	return int(metrics.Sum(name, "name="+h.Name)), err
}

func (h *Hooks) remove(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: h.Name}
	return errors.Join(
		client.IgnoreNotFound(h.cluster.Client.Delete(ctx,
			&admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta})),
		client.IgnoreNotFound(h.cluster.Client.Delete(ctx,
			&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta})),
	)
}

func (h *Hooks) withProbe(ctx context.Context, use func(*fixture.Bundle) error) error {
	probe := fixture.NewBundle(h.probeNamespace, "probe-"+rand.String(8), 0)
	probe.Labels, probe.Spec.Targets = nil, nil
	if err := h.cluster.Client.Create(ctx, probe); err != nil {
		return err
	}
	return errors.Join(use(probe), h.cluster.Client.Delete(ctx, probe))
}

// waitForCalls sends pairs of dry runs until one reaches exactly want of the two hooks. It asks the API server's
// metrics, which works for any webhook.
func (h *Hooks) waitForCalls(ctx context.Context, probe *fixture.Bundle, want int, labels ...string) error {
	const name = "apiserver_admission_webhook_request_total"
	labels = append(labels, "name="+h.Name)
	calls := map[string]float64{"admit": 0, "validating": 0}
	change := client.RawPatch(types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"probe":"dry-run"}},"status":{"observedGeneration":1}}`))
	return Poll(ctx, startTimeout, func(ctx context.Context) error {
		c := client.NewDryRunClient(h.cluster.Client)
		err := errors.Join(c.Patch(ctx, probe.DeepCopy(), change), c.Status().Patch(ctx, probe.DeepCopy(), change))
		if err != nil {
			return err
		}
		metrics, err := h.cluster.APIServerMetrics(ctx, name)
		if err != nil {
			return err
		}
		reached := 0
		for hook, before := range calls {
			calls[hook] = metrics.Sum(name, append(labels, "type="+hook)...)
			if calls[hook] > before {
				reached++
			}
		}
		if reached != want {
			return fmt.Errorf("a dry run reached %d of the hooks, want %d", reached, want)
		}
		return nil
	})
}

func rules(resources []string, operations ...admissionv1.OperationType) []admissionv1.RuleWithOperations {
	return []admissionv1.RuleWithOperations{{
		Operations: operations,
		Rule: admissionv1.Rule{
			APIGroups:   []string{fixture.Group},
			APIVersions: []string{"*"},
			Resources:   resources,
		},
	}}
}
