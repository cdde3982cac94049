package status

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// checkHistory says nothing if there is no history to read, as with an older guard: the other checks say what is wrong
// then.
func (r *Report) checkHistory(ctx context.Context, replicas []*adminapi.Replica, cluster *kube.Cluster) {
	found, err := guardhistory.Ask(ctx, replicas, cluster, guardhistory.Question{})
	if err != nil {
		return
	}
	r.History = found
	sentences := []string{fmt.Sprintf("covers %s to %s (%s).", printers.Time(found.Since), printers.Time(found.Until),
		printers.Duration(found.Length()))}
	for _, m := range found.Modes {
		sentences = append(sentences, found.ModeSentence(m))
	}
	for _, gap := range found.Gaps {
		sentences = append(sentences, "Partial: "+gap)
	}
	sentences = append(sentences, found.Coverage.Notes...)
	r.add("history", OK, "%s", strings.Join(sentences, " "))

	var trouble history.View
	for _, a := range found.Views {
		trouble = history.View{
			SaveError: cmp.Or(trouble.SaveError, a.SaveError, a.ReadError),
			EtcdError: cmp.Or(trouble.EtcdError, a.EtcdError),
			InMemory:  a.InMemory,
		}
	}
	switch {
	case trouble.InMemory:
		r.add("history", OK, "ends with the process, since this guard has no cluster to store it in")
	case trouble.SaveError != "":
		r.add("history", Problem,
			"would not outlive a restart: %s. If the guard lacks a right, `helm upgrade` grants it", trouble.SaveError)
	}
	if trouble.EtcdError != "" {
		r.add("history", OK, "goes without etcd's size and growth, since the guard was told: %s", trouble.EtcdError)
	}
	if n := len(found.Growth); n > 0 && found.Until.Sub(found.Growth[n-1].Until) < 24*time.Hour {
		r.add("growth", OK, "%s", found.Growth[n-1])
	}
	r.checkKinds()
}

// checkKinds informs. A kind with no write may not be installed, or may have been declared under a wrong name.
func (r *Report) checkKinds() {
	var kinds []string
	for _, kind := range cmp.Or(r.firstAnswer(), &adminapi.Status{}).Kinds {
		var writes int64
		for _, row := range r.History.Rows {
			if row.Kind == kind.Entry.Name() {
				writes += row.Writes
			}
		}
		seen := printers.Count(writes, "write") + " seen"
		if writes == 0 {
			seen = "no write seen"
		}
		switch {
		case kind.Armed == nil:
		case *kind.Armed:
			seen += ", armed because etcd is above " + kind.Entry.Above
		default:
			seen += ", not armed until etcd is known to be above " + kind.Entry.Above
		}
		kinds = append(kinds, fmt.Sprintf("%s (%s, %s)", kind.Entry.Name(), kind.Mode, seen))
	}
	if len(kinds) > 0 {
		r.add("kinds", OK, "since %s: %s", printers.Time(r.History.Since), printers.List(kinds))
	}
}

func (r *Report) firstAnswer() *adminapi.Status {
	for _, replica := range r.Replicas {
		if replica.Status != nil {
			return replica.Status
		}
	}
	return nil
}

// configuredQuota returns the quota that the guard goes by, or last went by, and zero if that is not set or not known.
func (r *Report) configuredQuota() config.Quota {
	if answer := r.firstAnswer(); answer != nil {
		return config.QuotaOf(answer.EtcdQuota, answer.NoEtcdQuota)
	}
	if r.History != nil && len(r.History.Sizes) > 0 {
		last := r.History.Sizes[len(r.History.Sizes)-1]
		return config.QuotaOf(last.Quota, last.NoQuota)
	}
	return 0
}
