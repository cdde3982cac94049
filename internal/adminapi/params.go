package adminapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
)

func encodeQuery(q churn.Query) url.Values {
	return url.Values{
		"namespace": {q.Namespace}, "kind": {q.Kind}, "name": {q.Name}, "order": {string(q.Order)},
		"limit":   {strconv.Itoa(q.Limit)},
		"groupBy": {string(q.GroupBy)},
	}
}

func decodeQuery(v url.Values) (churn.Query, error) {
	limit, err := strconv.Atoi(cmp.Or(v.Get("limit"), "0"))
	if err != nil {
		return churn.Query{}, fmt.Errorf("limit: %w", err)
	}
	return churn.Query{
		Namespace: v.Get("namespace"), Kind: v.Get("kind"), Name: v.Get("name"), Order: churn.Order(v.Get("order")),
		Limit:   limit,
		GroupBy: churn.Grouping(v.Get("groupBy")),
	}, nil
}

// AuditQuery asks for records.
type AuditQuery struct {
	Filter audit.Filter
	// After, from an earlier answer, asks only for what was written since.
	After *Cursor
	// Pending adds the sums that are still growing. A follower leaves it unset, and gets them once they are written.
	Pending bool
	// Kept adds the kept records. A caller that asks several replicas must then drop the copies.
	Kept bool
}

// Cursor is a place in one process's audit.
type Cursor struct {
	Started time.Time `json:"started"`
	Next    uint64    `json:"next"`
}

func encodeAuditQuery(q AuditQuery) url.Values {
	f := q.Filter
	v := url.Values{
		"since": {f.Since.Format(time.RFC3339Nano)}, "until": {f.Until.Format(time.RFC3339Nano)},
		"namespace": {f.Namespace}, "kind": {f.Kind}, "name": {f.Name}, "writer": {f.Writer},
		"pending": {strconv.FormatBool(q.Pending)}, "kept": {strconv.FormatBool(q.Kept)},
	}
	for _, rule := range f.Rules {
		v.Add("rule", string(rule))
	}
	for _, action := range f.Actions {
		v.Add("action", action.String())
	}
	if q.After != nil {
		v.Set("started", q.After.Started.Format(time.RFC3339Nano))
		v.Set("next", strconv.FormatUint(q.After.Next, 10))
	}
	return v
}

func decodeAuditQuery(v url.Values) (AuditQuery, error) {
	var problems []error
	moment := func(key string) (t time.Time) {
		if v.Has(key) {
			problems = append(problems, t.UnmarshalText([]byte(v.Get(key))))
		}
		return t
	}
	q := AuditQuery{Pending: v.Get("pending") == "true", Kept: v.Get("kept") == "true", Filter: audit.Filter{
		Since: moment("since"), Until: moment("until"),
		Namespace: v.Get("namespace"), Kind: v.Get("kind"), Name: v.Get("name"), Writer: v.Get("writer"),
	}}
	for _, rule := range v["rule"] {
		q.Filter.Rules = append(q.Filter.Rules, admission.Rule(rule))
	}
	for _, action := range v["action"] {
		q.Filter.Actions = append(q.Filter.Actions, admission.ParseOutcome(action))
	}
	if v.Has("next") {
		next, err := strconv.ParseUint(v.Get("next"), 10, 64)
		q.After = &Cursor{Started: moment("started"), Next: next}
		problems = append(problems, err)
	}
	return q, errors.Join(problems...)
}
