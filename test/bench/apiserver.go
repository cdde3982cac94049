package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// Each way of admission has a namespace of its own. The first is what the others are measured against.
var ways = []struct{ namespace, title string }{
	{"floor", "One hook that does nothing"},
	{"none", "No hook"},
	{"guard", "bundleguard"},
	{"matched", "With the match condition"},
	{"cel", "CEL policy"},
	{"usual", "The usual way"},
	{"both", "Both hooks on everything"},
}

func (b *bench) throughAPIServer(ctx context.Context) error {
	r, err := b.startRivals(ctx)
	if err != nil {
		return err
	}
	if err := b.registerWays(ctx, r); err != nil {
		return err
	}

	columns := []string{"Bundle", "Write"}
	for _, way := range ways {
		columns = append(columns, way.title)
	}
	heading("A write through the API server", columns...)
	var overhead float64
	for _, size := range sizes {
		var changes, repeats []func() error
		for _, way := range ways {
			change, repeat, err := b.statusWrites(ctx, way.namespace, size.bytes)
			if err != nil {
				return err
			}
			changes, repeats = append(changes, change), append(repeats, repeat)
		}
		stored, err := race(ctx, 61, changes...)
		if err != nil {
			return err
		}
		row(append([]string{size.name, "stored"}, against(stored)...)...)
		identical, err := race(ctx, 21, repeats...)
		if err != nil {
			return err
		}
		row(append([]string{size.name, "identical"}, against(identical)...)...)
		if size.bytes == targetSize {
			overhead = 100 * (ratio(stored[2], stored[0]) - 1)
		}
	}
	target(overhead <= 10, fmt.Sprintf("%+.1f%% against one hook that does nothing at 1 MB (within 10%%)", overhead))
	return judgedAll(ctx, r)
}

// statusWrites creates a Bundle, and returns a merge patch that every way lets through, and one that repeats the last.
func (b *bench) statusWrites(ctx context.Context, namespace string, size int) (change, repeat func() error, err error) {
	bundle := fixture.NewBundle(namespace, fmt.Sprint("size-", size), size)
	if err := b.cluster.Client.Create(ctx, bundle); err != nil {
		return nil, nil, err
	}
	if err := b.cluster.Client.Status().Update(ctx, bundle.Progress(40, 100)); err != nil {
		return nil, nil, err
	}
	path := fmt.Sprintf("/apis/%s/%s/namespaces/%s/bundles/%s/status", fixture.Group, fixture.Version, namespace,
		bundle.Name)
	generation := 1
	repeat = func() error {
		// Raw, so that decoding the answer does not dilute the differences.
		patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, generation)
		_, err := b.cluster.Clientset.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).
			SetHeader("Accept-Encoding", "identity").Body(patch).DoRaw(ctx)
		return err
	}
	return func() error { generation++; return repeat() }, repeat, nil
}

func (b *bench) registerWays(ctx context.Context, r rivals) error {
	for _, way := range ways {
		if err := b.cluster.CreateNamespace(ctx, way.namespace); err != nil {
			return err
		}
	}
	for namespace, s := range map[string]server{
		"floor": r.floor, "usual": r.usual, "guard": r.guard, "matched": r.guard, "both": r.guard,
	} {
		options := cluster.HookOptions{
			Namespaces:    []string{namespace},
			SkipIdentical: namespace == "matched",
			BothHooks:     namespace == "both",
		}
		if _, err := b.cluster.Register(ctx, s.url, options); err != nil {
			return err
		}
	}
	return b.registerPolicy(ctx, "cel")
}

// registerPolicy installs the nearest checks that CEL allows: the size of the files, and whether anything changed. It
// can neither absorb a write nor keep a budget. It only warns, so that every way does the same writes.
func (b *bench) registerPolicy(ctx context.Context, namespace string) error {
	meta := metav1.ObjectMeta{Name: "nearest-checks"}
	policy := &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: meta}
	policy.Spec.MatchConstraints = &admissionregistrationv1.MatchResources{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{
			{RuleWithOperations: admissionregistrationv1.RuleWithOperations{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
				Rule: admissionregistrationv1.Rule{
					APIGroups: []string{fixture.Group}, APIVersions: []string{"*"},
					Resources: []string{"bundles", "bundles/status"},
				},
			}},
		},
	}
	const unchanged = "this write changes nothing"
	policy.Spec.Validations = []admissionregistrationv1.Validation{
		{Expression: "object.spec.resources.map(r, size(r.content)).sum() <= 1468006"},
		{Expression: "object.spec != oldObject.spec || object.?status != oldObject.?status || " +
			"object.metadata.labels != oldObject.metadata.labels", Message: unchanged},
	}
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta}
	binding.Spec.PolicyName = policy.Name
	binding.Spec.ValidationActions = []admissionregistrationv1.ValidationAction{admissionregistrationv1.Warn}

	probe := fixture.NewBundle(namespace, "probe", 2000)
	c := b.cluster.Client
	if err := errors.Join(c.Create(ctx, policy), c.Create(ctx, binding), c.Create(ctx, probe)); err != nil {
		return err
	}
	return b.awaitWarning(ctx, probe, unchanged)
}

// awaitWarning rewrites an object unchanged until the only warning is the one wanted.
func (b *bench) awaitWarning(ctx context.Context, object client.Object, want string) error {
	config, err := b.cluster.ConfigFor("bench")
	if err != nil {
		return err
	}
	warnings := &cluster.Warnings{}
	config.WarningHandler = warnings
	c, err := cluster.NewClient(config)
	if err != nil {
		return err
	}
	return cluster.Poll(ctx, time.Minute, func(ctx context.Context) error {
		if err := c.Update(ctx, object); err != nil {
			return err
		}
		if got := warnings.Take(); len(got) != 1 || !strings.HasSuffix(got[0], want) {
			return fmt.Errorf("the policy warned %q", got)
		}
		return nil
	})
}
