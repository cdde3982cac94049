package cluster

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	admissionv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/test/fixture"
)

//go:embed commit-policy.yaml
var commitPolicy string

// MutatingPolicyFlags are what an API server needs for InstallCommitPolicy.
func MutatingPolicyFlags() []string {
	return []string{
		"--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	}
}

// InstallCommitPolicy puts commit-policy.yaml in force for one namespace. It is the guard's peer.
func (c *Cluster) InstallCommitPolicy(ctx context.Context, namespace string) error {
	policyText, bindingText, _ := strings.Cut(commitPolicy, "\n---\n")
	policy, binding := &admissionv1beta1.MutatingAdmissionPolicy{}, &admissionv1beta1.MutatingAdmissionPolicyBinding{}
	err := errors.Join(yaml.Unmarshal([]byte(policyText), policy), yaml.Unmarshal([]byte(bindingText), binding))
	if err != nil {
		return err
	}
	binding.Spec.MatchResources = &admissionv1beta1.MatchResources{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
	}
	probe := fixture.NewBundle(namespace, "policy-probe", 0)
	probe.Spec.Targets = nil
	job, err := c.ClientFor(fixture.GitJobUser(namespace, "probe"))
	err = errors.Join(err, c.Client.Create(ctx, policy), c.Client.Create(ctx, binding), c.Client.Create(ctx, probe))
	if err != nil {
		return err
	}

	relabel := client.RawPatch(types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"`+fixture.CommitLabel+`":"new"}}}`))
	err = Poll(ctx, startTimeout, func(ctx context.Context) error {
		answer := probe.DeepCopy()
		if err := job.Patch(ctx, answer, relabel, client.DryRunAll); err != nil {
			return err
		}
		if answer.Labels[fixture.CommitLabel] == "new" {
			return errors.New("the policy does not keep the commit label")
		}
		return nil
	})
	return errors.Join(err, c.Client.Delete(ctx, probe))
}
