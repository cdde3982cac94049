//go:build realfleet && linux

package realfleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// waitLimit bounds every wait that is not itself a promise.
const waitLimit = 5 * time.Minute

// maxDelay is the default of budget.maxDelay.
const maxDelay = 2 * time.Minute

// labelLine starts the line that gives a Bundle's commit label.
const labelLine = "The label of "

// state describes every GitRepo, Bundle, BundleDeployment and deployed object, a line each. It leaves out what differs
// between any two runs: times, UIDs, Helm's revision numbers, and which ten entries a cut-off list shows.
func (w *world) state(t *testing.T) []string {
	var bundles fixture.BundleList
	var deployments fixture.BundleDeploymentList
	var repos fixture.GitRepoList
	require.NoError(t, w.Client.List(t.Context(), &repos))
	var deployed corev1.ConfigMapList
	require.NoError(t, w.Client.List(t.Context(), &bundles))
	require.NoError(t, w.Client.List(t.Context(), &deployments))
	require.NoError(t, w.Client.List(t.Context(), &deployed, client.InNamespace(targetNamespace)))

	var lines []string
	for _, b := range bundles.Items {
		s := b.Status
		lines = append(lines, labelLine+b.Name+": "+b.Labels[fixture.CommitLabel],
			fmt.Sprintf("Bundle %s: observed %t, sum %s, %+v, %s, unavailable %d, %d keys, %s",
				b.Name, s.ObservedGeneration == b.Generation, s.ResourcesSHA256Sum,
				s.Display, describeConditions(s.Conditions), s.Unavailable, len(s.ResourceKey),
				describeSummary(s.Summary)))
		for _, p := range s.Partitions {
			lines = append(
				lines,
				fmt.Sprintf("Bundle %s, partition %s: unavailable %d, %s", b.Name, p.Name, p.Unavailable,
					describeSummary(p.Summary)),
			)
		}
	}
	for _, r := range repos.Items {
		if s := r.Status; s.Summary.DesiredReady > 0 {
			lines = append(
				lines,
				fmt.Sprintf("GitRepo %s: commit %s, %+v, %d clusters ready, %s", r.Name, s.Commit, s.Display,
					s.ReadyClusters, describeSummary(s.Summary)),
			)
		}
	}
	for _, d := range deployments.Items {
		s := d.Status
		lines = append(lines,
			fmt.Sprintf("BundleDeployment %s/%s: wants %s, has %s, ready %t, %d of %d modified, %s, %s",
				d.Namespace, d.Name, d.Spec.DeploymentID, s.AppliedDeploymentID, s.Ready, len(s.ModifiedStatus),
				len(s.Resources),
				s.Display.State, describeConditions(s.Conditions)))
	}
	for _, m := range deployed.Items {
		lines = append(lines,
			fmt.Sprintf("ConfigMap %s: version %s, %d bytes", m.Name, m.Data["version"], len(m.Data["text"])))
	}
	return lines
}

func describeConditions(conditions []fixture.Condition) string {
	var parts []string
	for _, c := range conditions {
		parts = append(parts, c.Type+"="+c.Status)
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func describeSummary(s fixture.Summary) string {
	var parts []string
	for _, c := range s.NonReadyResources {
		parts = append(parts,
			fmt.Sprintf("%s is %s (%q, %d modified)", c.Name, c.State, c.Message, len(c.ModifiedStatus)))
	}
	s.NonReadyResources = nil
	return fmt.Sprint(string(fixture.JSON(s)), parts)
}

// settled returns the state once neither it nor the agent's count of Helm runs has changed for so long. An agent
// that reads its own report late runs Helm a second time, which would undo the next scenario's edits.
func (w *world) settled(t *testing.T, quiet time.Duration) []string {
	last, runs := w.state(t), w.helmRuns()
	cluster.Eventually(t, waitLimit, func() error {
		time.Sleep(quiet)
		previous, previousRuns := last, runs
		last, runs = w.state(t), w.helmRuns()
		if runs != previousRuns {
			return errors.New("the agent keeps running Helm")
		}
		return difference(last, previous)
	})
	return last
}

func difference(got, want []string) error {
	var lines []string
	note := func(mark string, these, others []string) {
		for _, line := range these {
			if !slices.Contains(others, line) {
				lines = append(lines, mark+line)
			}
		}
	}
	note("+ ", got, want)
	note("- ", want, got)
	if len(lines) > 0 {
		return fmt.Errorf("the states differ:\n%s", strings.Join(lines, "\n"))
	}
	return nil
}

// await waits until the Bundle's status is that of its present spec and shows the given count and state.
func (w *world) await(t *testing.T, bundle client.ObjectKey, readyClusters string, state fixture.State) {
	t.Helper()
	want := fixture.BundleDisplay{ReadyClusters: readyClusters, State: state}
	cluster.Eventually(t, waitLimit, func() error {
		time.Sleep(time.Second) // each look costs the API server a megabyte
		b := &fixture.Bundle{}
		if err := w.Client.Get(t.Context(), bundle, b); err != nil {
			return err
		}
		if b.Status.ObservedGeneration != b.Generation || b.Status.Display != want {
			return fmt.Errorf("%s shows %+v for generation %d of %d, want %+v: %+v",
				b.Name, b.Status.Display, b.Status.ObservedGeneration, b.Generation, want, b.Status.Conditions)
		}
		return nil
	})
}

// awaitDeployed waits until the target namespace holds exactly so many of a commit's ConfigMaps, all at its version.
func (w *world) awaitDeployed(t *testing.T, c commit, want int) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		time.Sleep(time.Second)
		var list corev1.ConfigMapList
		if err := w.Client.List(t.Context(), &list, client.InNamespace(targetNamespace)); err != nil {
			return err
		}
		var versions []string
		for _, m := range list.Items {
			if strings.HasPrefix(m.Name, c.bundle+"-") {
				versions = append(versions, m.Data["version"])
			}
		}
		if !slices.Equal(versions, slices.Repeat([]string{fmt.Sprint(c.version)}, want)) {
			return fmt.Errorf("%s has ConfigMaps at the versions %v, want %d at %d", c.bundle, versions, want,
				c.version)
		}
		return nil
	})
}
