// Package adminapi is how the commands ask a running guard: the handler on its admin address, and the client for it.
//
// The handler has no logins of its own. It answers only on loopback, which from outside the pod is reached through the
// API server's pods/portforward, so RBAC decides who may read.
package adminapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/wake"
)

const (
	statusPath  = "/v1/status"
	churnPath   = "/v1/churn"
	auditPath   = "/v1/audit"
	historyPath = "/v1/history"
	behindPath  = "/v1/behind"
)

// NoCluster is each kind's problem in Status.Wakes if the guard was started with no connection to the cluster.
const NoCluster = wake.NoCluster

// Sources are the parts of a guard that the handler reads.
type Sources struct {
	Status  func() Status
	History func(context.Context) history.View
	Behind  func() []ObjectStatus
	Tracker *churn.Tracker
	Audit   *audit.Log
	Kept    *audit.Store
	// AuditFile is the file that the audit is written to, or empty for stdout.
	AuditFile string
}

// Status is one replica's account of itself.
type Status struct {
	Version string      `json:"version"`
	Now     time.Time   `json:"now"`
	Mode    config.Mode `json:"mode"`
	// NamespaceModes holds the namespaces whose mode differs.
	NamespaceModes    map[string]config.Mode `json:"namespaceModes,omitempty"`
	ConfigProblem     string                 `json:"configProblem,omitempty"`
	Paused            bool                   `json:"paused"`
	PausedUntil       time.Time              `json:"pausedUntil,omitzero"`
	CertificateExpiry time.Time              `json:"certificateExpiry,omitzero"`
	Seen              churn.Summary          `json:"seen"`
	// Wakes is absent from a guard that predates deferring.
	Wakes *wake.Status `json:"wakes,omitempty"`
	// BudgetAction and MaxDelay are the config's. MaxDelay is the longest of any namespace.
	BudgetAction config.Action   `json:"budgetAction,omitempty"`
	MaxDelay     metav1.Duration `json:"maxDelay,omitzero"`
	// Warnings are about a config that is in force, and does not do what it seems to.
	Warnings []string `json:"warnings,omitempty"`
	// EndingExceptions are the entries of size.exceptions that are about to end.
	EndingExceptions config.Exceptions `json:"endingExceptions,omitempty"`
	// Commits is the top-level noop.commits.
	Commits config.Action `json:"commits,omitempty"`
	// NamespaceCommits holds the namespaces whose noop.commits differs.
	NamespaceCommits map[string]config.Action `json:"namespaceCommits,omitempty"`
	// Kinds are the config's own entries of kinds.
	Kinds []DeclaredKind `json:"kinds,omitempty"`
	// EtcdQuota is the config's etcd.quota, or zero if that is not set.
	EtcdQuota int64 `json:"etcdQuota,omitempty"`
	// NoEtcdQuota means that etcd.quota is none, or that the guard has found the datastore to be kine.
	NoEtcdQuota bool `json:"noEtcdQuota,omitempty"`
	// Kept is absent from a guard that predates keeping records.
	Kept *audit.StoreState `json:"kept,omitempty"`
}

// AbsorbsCommits reports whether noop.commits is absorb in a namespace, or at the top level for "". s may be nil.
func (s *Status) AbsorbsCommits(namespace string) bool {
	return s != nil && cmp.Or(s.NamespaceCommits[namespace], s.Commits) == config.Absorb
}

// ObjectStatus says whether one object is behind.
type ObjectStatus = wake.ObjectStatus

// Behind is what one replica knows of the objects whose status it may defer.
type Behind struct {
	Now     time.Time      `json:"now"`
	Objects []ObjectStatus `json:"objects"`
}

// DeclaredKind is an entry of kinds, and its mode outside namespaces that have their own.
type DeclaredKind struct {
	Entry config.Declaration `json:"entry"`
	Mode  config.Mode        `json:"mode"`
	// Armed says whether etcd is as full as the entry's above. It is nil for an entry without one.
	Armed *bool `json:"armed,omitempty"`
}

// NewHandler returns the handler for the admin address.
func NewHandler(sources Sources) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statusPath, func(w http.ResponseWriter, _ *http.Request) { reply(w, sources.Status()) })
	mux.HandleFunc("GET "+churnPath, twoAtATime(func(w http.ResponseWriter, r *http.Request) {
		query, err := decodeQuery(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, sources.Tracker.Stats(query))
	}))
	mux.HandleFunc("GET "+historyPath, twoAtATime(func(w http.ResponseWriter, r *http.Request) {
		reply(w, sources.History(r.Context()))
	}))
	mux.HandleFunc("GET "+behindPath, twoAtATime(func(w http.ResponseWriter, _ *http.Request) {
		reply(w, Behind{Now: time.Now().UTC(), Objects: sources.Behind()})
	}))
	mux.HandleFunc("GET "+auditPath, twoAtATime(sources.serveAudit))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The Host check keeps a web page from reading a forwarded port under a name of its own.
		if !isLoopback(r.RemoteAddr) || !isLoopback(r.Host) {
			http.Error(w, "the admin address answers only on loopback; use the bundleguard commands",
				http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// twoAtATime serves two requests at a time, which bounds the memory that readers can claim, and cuts off one that
// stalls.
func twoAtATime(next http.HandlerFunc) http.HandlerFunc {
	const timeout = 2 * time.Minute
	slots := make(chan struct{}, 2)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			// This fails only for a test's ResponseRecorder, which has no deadline.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout))
			next(w, r)
		case <-r.Context().Done():
		}
	}
}

func isLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The reader has gone.
}
