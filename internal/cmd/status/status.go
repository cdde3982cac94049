// Package status answers whether the guard is really at work, and how long etcd has left.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// State is how one check came out.
type State string

// The states.
const (
	OK      State = "ok"
	Problem State = "problem"
	// Unknown means that the check could not be made, as for want of a right.
	Unknown State = "unknown"
)

// Check is one line of the answer.
type Check struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail"`
}

// Report is the whole answer.
type Report struct {
	Problems int `json:"problems"`
	// Complete is false if a check could not be made, or a replica did not answer.
	Complete bool      `json:"complete"`
	Checks   []Check   `json:"checks"`
	Probe    *Probe    `json:"probe,omitempty"`
	Replicas []Replica `json:"replicas"`
	Etcd     *Etcd     `json:"etcd,omitempty"`
	// History is that of the last week.
	History *guardhistory.Period `json:"history,omitempty"`
}

// Options say where to look.
type Options struct {
	// Cluster may be nil if Replicas are given. NoCluster then says why.
	Cluster   *kube.Cluster
	NoCluster error
	// Replicas, if none are given, are the cluster's.
	Replicas []*adminapi.Replica
	// ProbeNamespace is where to send the dry run, or empty to pick one.
	ProbeNamespace string
	// Quota is zero unless the user named it.
	Quota config.Quota
	// Interval is the time between the two readings of etcd's size, or zero for one reading.
	Interval time.Duration
	// Waiting is called before that wait.
	Waiting func(time.Duration)
}

// Run makes every check that it can. It fails only if it can make none.
func Run(ctx context.Context, o Options) (*Report, error) {
	r := &Report{Complete: true, Replicas: []Replica{}}
	replicas, missing := o.Replicas, error(nil)
	if len(replicas) == 0 {
		replicas, missing = adminapi.Discover(ctx, o.Cluster)
		if missing != nil && !errors.Is(missing, adminapi.ErrNoGuard) && !apierrors.IsForbidden(missing) {
			return nil, missing
		}
	}
	defer adminapi.CloseAll(replicas)
	answers, silence := adminapi.AskAll(replicas,
		func(replica *adminapi.Replica) (adminapi.Status, error) { return replica.Status(ctx) })
	// A replica that did not answer is not asked again.
	var answering []*adminapi.Replica
	for i, answer := range answers {
		if answer.Err == nil {
			answering = append(answering, replicas[i])
		}
	}

	if o.Cluster == nil {
		if silence != nil {
			return nil, silence
		}
		r.add("called", Unknown, "%v", o.NoCluster)
		r.checkReplicas(answers, nil)
		r.checkHistory(ctx, answering, nil)
		r.add("etcd", Unknown, "%v", o.NoCluster)
		return r, nil
	}

	first, noMetrics := readMetrics(ctx, o.Cluster, answering)
	r.checkProbe(ctx, o, answers)
	r.checkReplicas(answers, errors.Join(missing, forbidden(silence)))
	if len(answers) > 0 && len(answering) == 0 {
		if unready := adminapi.Unready(ctx, o.Cluster); unready != "" {
			r.add("replicas", Problem, "%s", unready)
		}
	}
	r.checkHistory(ctx, answering, o.Cluster)
	if noMetrics != nil {
		r.add("etcd", Unknown, "%v", noMetrics)
	} else if err := r.checkEtcd(ctx, o, answering, first); err != nil {
		return nil, err
	}
	for _, check := range r.Checks {
		if check.State != Unknown {
			return r, nil
		}
	}
	return nil, cmp.Or(missing, silence, errors.New(r.Checks[0].Detail))
}

func forbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

func (r *Report) add(name string, state State, format string, args ...any) {
	r.Checks = append(r.Checks, Check{name, state, fmt.Sprintf(format, args...)})
	switch state {
	case Problem:
		r.Problems++
	case Unknown:
		r.Complete = false
	}
}

// Print prints one line for each check, and with wide a table of the replicas.
func (r *Report) Print(page *printers.Page, wide bool) {
	page.Linef("%-14s%-10s%s", "CHECK", "STATE", "DETAIL")
	unknown := 0
	for _, check := range r.Checks {
		state := string(check.State)
		if check.State != OK {
			state = strings.ToUpper(state)
		}
		if check.State == Unknown {
			unknown++
		}
		page.Prose(fmt.Sprintf("%-14s%-10s", check.Name, state), check.Detail)
	}
	if wide && len(r.Replicas) > 0 {
		page.Gap()
		page.Table("", printers.Table(r.Replicas, replicaColumns))
	}

	verdict := "No problem found"
	if r.Problems > 0 {
		verdict = printers.Count(r.Problems, "problem") + " found"
	}
	if unknown > 0 {
		verdict += ", and " + printers.Count(unknown, "check") + " could not be made"
	}
	page.Gap()
	page.Linef("%s.", verdict)
}
