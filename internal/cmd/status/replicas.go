package status

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// certificateMargin is how near its end a certificate must be for its renewal to count as overdue.
const certificateMargin = 14 * 24 * time.Hour

// Replica is one guard's answer, or why there is none.
type Replica struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
	*adminapi.Status
}

// checkReplicas reports on the answers. unasked, if set, says why there are none.
func (r *Report) checkReplicas(answers []adminapi.Answer[adminapi.Status], unasked error) {
	switch {
	case errors.Is(unasked, adminapi.ErrNoGuard):
		r.add("replicas", Problem, "%v", unasked)
		return
	case unasked != nil:
		r.add("replicas", Unknown, "%v", unasked)
		return
	}
	var (
		answered []Replica
		names    []string
	)
	for _, answer := range answers {
		replica := Replica{Name: answer.Replica, Status: &answer.Value}
		if answer.Err != nil {
			replica.Status, replica.Error, r.Complete = nil, answer.Err.Error(), false
			r.add("replicas", Problem, "%s did not answer: %v", answer.Replica, answer.Err)
		} else {
			answered = append(answered, replica)
			uptime := printers.Duration(replica.Now.Sub(replica.Seen.Since))
			names = append(names, fmt.Sprintf("%s (%s, up %s)", replica.Name, replica.Version, uptime))
		}
		r.Replicas = append(r.Replicas, replica)
	}
	if len(answered) == 0 {
		return
	}
	r.add("replicas", OK, "%d of %d answered: %s", len(answered), len(answers), strings.Join(names, ", "))
	r.checkEach("mode", answered, checkMode)
	r.checkEach("config", answered, checkConfig)
	r.checkEach("exceptions", answered, checkExceptions)
	r.checkEach("pause", answered, checkPause)
	r.checkEach("certificate", answered, checkCertificate)
	r.checkEach("wakes", answered, checkWakes)
	r.checkEach("behind", answered, checkBehind)
	r.checkEach("audit", answered, checkKept)
	r.sumWrites(answered)
}

// checkEach gives one line if the replicas agree, and otherwise one for each.
func (r *Report) checkEach(name string, replicas []Replica, check func(*adminapi.Status) (State, string)) {
	state, detail := check(replicas[0].Status)
	differs := func(replica Replica) bool { _, other := check(replica.Status); return other != detail }
	if !slices.ContainsFunc(replicas, differs) {
		r.add(name, state, "%s", detail)
		return
	}
	for _, replica := range replicas {
		state, detail := check(replica.Status)
		r.add(name, state, "%s: %s", replica.Name, detail)
	}
}

func checkMode(s *adminapi.Status) (State, string) {
	detail := string(s.Mode)
	if s.Paused {
		detail = "paused, and afterwards " + detail
	}
	switch enforced := func(k adminapi.DeclaredKind) bool { return k.Mode == config.Enforce }; {
	case s.Mode == config.Enforce:
	case slices.ContainsFunc(s.Kinds, enforced):
		detail += ", so nothing of Fleet's is avoided"
	default:
		detail += ", so nothing is avoided"
	}
	for _, namespace := range slices.Sorted(maps.Keys(s.NamespaceModes)) {
		detail += fmt.Sprintf("; %s in %s", s.NamespaceModes[namespace], namespace)
	}
	if s.Commits == config.Absorb {
		detail += "; noop.commits is absorb, so a Bundle's commit label names the commit that last changed it"
	}
	return OK, detail
}

func checkConfig(s *adminapi.Status) (State, string) {
	if s.ConfigProblem != "" {
		return Problem, "the last good config stays in force, since the new one is invalid: " + s.ConfigProblem
	}
	return OK, strings.Join(append([]string{"loaded"}, s.Warnings...), "; ")
}

// checkExceptions is a reminder and no problem: when an exception ends, an object that is stored over the limit still
// passes.
func checkExceptions(s *adminapi.Status) (State, string) {
	if len(s.EndingExceptions) == 0 {
		return OK, "no size exception is about to end"
	}
	var ending []string
	for _, e := range s.EndingExceptions {
		ending = append(ending, fmt.Sprintf("the one for %s ends at %s (%s)", &e, printers.Time(e.Until), e.Reason))
	}
	return OK, printers.Count(len(ending), "size exception") + " about to end: " + strings.Join(ending, "; ")
}

func checkKept(s *adminapi.Status) (State, string) {
	const these = "size refusals, exceptions, pauses and changes of mode"
	switch {
	case s.Kept == nil || !s.Kept.Stored:
		return OK, "only its file or log outlives a restart"
	case s.Kept.Problem != "":
		return Problem, these + " would not outlive a restart: " + s.Kept.Problem
	case s.Kept.SetAside != "":
		return OK, guardhistory.SetAsideSentence(audit.ConfigMapName, s.Kept.SetAside)
	}
	return OK, these + " are kept in the ConfigMap " + audit.ConfigMapName
}

func checkPause(s *adminapi.Status) (State, string) {
	if !s.Paused {
		return OK, "not paused"
	}
	end := "with no end"
	if !s.PausedUntil.IsZero() {
		end = "until " + printers.Time(s.PausedUntil)
	}
	return Problem, "paused " + end + ", so every write passes; `bundleguard resume` ends the pause"
}

func checkCertificate(s *adminapi.Status) (State, string) {
	const next = "; see the guard's log for why it was not renewed"
	date := s.CertificateExpiry.Format(time.DateOnly)
	switch left := s.CertificateExpiry.Sub(s.Now); {
	case s.CertificateExpiry.IsZero():
		return Problem, "there is none yet; see the guard's log"
	case left <= 0:
		return Problem, "expired on " + date + ", so the API server cannot call the guard" + next
	case left < certificateMargin:
		return Problem, "expires at " + printers.Time(s.CertificateExpiry) + next
	default:
		return OK, "valid until " + date
	}
}

func (r *Report) sumWrites(replicas []Replica) {
	sum := replicas[0].Seen
	for _, replica := range replicas[1:] {
		sum.Add(replica.Seen.Totals)
		sum.StoredRate += replica.Seen.StoredRate
		if replica.Seen.Since.Before(sum.Since) {
			sum.Since = replica.Seen.Since
		}
	}
	r.add("writes", OK, "%d seen since %s: %s stored, lately %s, and %s avoided",
		sum.Writes, printers.Time(sum.Since), printers.Bytes(sum.StoredBytes), printers.PerMinute(sum.StoredRate),
		printers.Bytes(sum.AvoidedBytes))
}

func replicaColumns(replica Replica) []printers.Column {
	s := cmp.Or(replica.Status, &adminapi.Status{})
	writes := printers.NumberColumn("WRITES", s.Seen.Writes)
	if replica.Status == nil {
		writes = writes.ShownAs("")
	}
	return []printers.Column{
		printers.TextColumn("REPLICA", replica.Name),
		printers.TextColumn("VERSION", s.Version),
		printers.TextColumn("MODE", string(s.Mode)),
		printers.TextColumn("STARTED", printers.Time(s.Seen.Since)),
		writes,
		printers.TextColumn("LAST-WRITE", printers.Time(s.Seen.LastWrite)),
		printers.TextColumn("CERTIFICATE-EXPIRES", printers.Time(s.CertificateExpiry)),
	}
}
