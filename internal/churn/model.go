package churn

import (
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Totals sum writes. All byte counts are estimates, since a write that passes the hooks can still fail.
type Totals struct {
	Writes int64 `json:"writes"`
	// Costless is how many of Writes would have stored nothing with no guard either: identical writes, retries, and
	// those that etcd refuses.
	Costless int64 `json:"costlessWrites"`
	// Absorbed, Deferred and Rejected take in the writes that would have been, in observe and warn mode.
	Absorbed int64 `json:"absorbed"`
	Deferred int64 `json:"deferred"`
	Rejected int64 `json:"rejected"`
	// WrittenBytes is what etcd would have stored with no guard: StoredBytes and AvoidedBytes together.
	WrittenBytes int64 `json:"writtenBytes"`
	StoredBytes  int64 `json:"storedBytes"`
	AvoidedBytes int64 `json:"avoidedBytes"`
	// AvoidableBytes is the part of StoredBytes that a guard in enforce mode would have avoided.
	AvoidableBytes int64 `json:"avoidableBytes"`
	// RelabelBytes is the part of AvoidableBytes that takes noop.commits: absorb as well.
	RelabelBytes int64 `json:"relabelBytes,omitempty"`
}

// Add adds other to t.
func (t *Totals) Add(other Totals) { t.add(other, +1) }

// Subtract takes other from t.
func (t *Totals) Subtract(other Totals) { t.add(other, -1) }

func (t *Totals) add(other Totals, sign int64) {
	t.Writes += sign * other.Writes
	t.Costless += sign * other.Costless
	t.Absorbed += sign * other.Absorbed
	t.Deferred += sign * other.Deferred
	t.Rejected += sign * other.Rejected
	t.WrittenBytes += sign * other.WrittenBytes
	t.StoredBytes += sign * other.StoredBytes
	t.AvoidedBytes += sign * other.AvoidedBytes
	t.AvoidableBytes += sign * other.AvoidableBytes
	t.RelabelBytes += sign * other.RelabelBytes
}

// Saved returns the bytes that were avoided or could have been.
func (t Totals) Saved() int64 { return t.AvoidedBytes + t.AvoidableBytes }

// Summary is all that a tracker has seen, in brief.
type Summary struct {
	Since     time.Time `json:"since"`
	LastWrite time.Time `json:"lastWrite,omitzero"`
	Totals
	Rates
}

// Object is the history of one name.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// GitRepo, HelmOp, Bundle and Cluster read namespace/name.
	GitRepo string `json:"gitRepo,omitempty"`
	HelmOp  string `json:"helmOp,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Owner is the first of its ownerReferences, and reads KIND/name.
	Owner string `json:"owner,omitempty"`
	// Labels are those with which an object outside Fleet was seen to be created, as a=b,c=d. They are for the selector
	// of a printed rule, and are in no other output.
	Labels string `json:"-"`
	// Size is the whole object, as last written.
	Size int64 `json:"size"`
	// EtcdLimit is the largest request that etcd took then, or zero for etcd's default.
	EtcdLimit int64 `json:"etcdLimit,omitempty"`
	Totals
	Rates

	FirstSeen time.Time `json:"firstSeen,omitzero"`
	// Burst is the latest run of writes with no ten-minute pause.
	Burst Burst `json:"burst,omitzero"`

	// Classes counts writes by class, and Writers come largest first.
	Classes map[string]int64 `json:"classes"`
	Writers []Writer         `json:"writers"`

	// Recent is a number of the latest writes that cost anything, and Paths and Patterns count within it.
	Recent   int                   `json:"recentWrites"`
	Paths    []cause.Path          `json:"paths"`
	Patterns map[cause.Pattern]int `json:"signs,omitempty"`
	// Files are those of a Bundle that each of its latest commits has changed.
	Files []string `json:"changedFiles,omitempty"`

	// Deployments are a Bundle's BundleDeployments that were written during its burst.
	Deployments *Deployments `json:"deployments,omitempty"`
}

// Burst is a run of writes. Identical and refused ones are not counted.
type Burst struct {
	Start  time.Time `json:"start,omitzero"`
	End    time.Time `json:"end,omitzero"`
	Writes int64     `json:"writes"`
}

// Writer is one user's share of an object's writes. In a sample it is a field manager's.
type Writer struct {
	Name         string `json:"name"`
	Writes       int64  `json:"writes"`
	WrittenBytes int64  `json:"writtenBytes"`
	Creates      int64  `json:"creates,omitempty"`
	Savings
}

// Savings are the bytes that were avoided or could have been, and the part of them that only could have been.
type Savings struct {
	SavedBytes     int64 `json:"savedBytes"`
	AvoidableBytes int64 `json:"avoidableBytes"`
	// RelabelBytes is the part of AvoidableBytes that takes noop.commits: absorb as well.
	RelabelBytes int64 `json:"relabelBytes,omitempty"`
}

func (s Savings) plus(other Savings) Savings {
	return Savings{
		s.SavedBytes + other.SavedBytes, s.AvoidableBytes + other.AvoidableBytes, s.RelabelBytes + other.RelabelBytes,
	}
}

func (s Savings) minus(other Savings) Savings {
	return s.plus(Savings{-other.SavedBytes, -other.AvoidableBytes, -other.RelabelBytes})
}

// Savings returns the part of the totals that a writer or a group has too.
func (t Totals) Savings() Savings { return Savings{t.Saved(), t.AvoidableBytes, t.RelabelBytes} }

// Deployments sums the bursts of a Bundle's BundleDeployments.
type Deployments struct {
	Writes int64 `json:"writes"`
	// Busiest holds a few of them: those that resample first, then by the writes in their bursts.
	Busiest []Object `json:"busiest"`
}

// Group sums the objects of one GitRepo, kind, namespace, owner or Bundle, or the shares of one writer.
type Group struct {
	Name string `json:"name"`
	// Objects is a lower bound when several replicas are merged.
	Objects      int   `json:"objects"`
	Writes       int64 `json:"writes"`
	WrittenBytes int64 `json:"writtenBytes"`
	Savings
	// AvoidedBytes is SavedBytes without AvoidableBytes.
	AvoidedBytes int64 `json:"avoidedBytes"`
	// MayLackBytes is the most by which WrittenBytes is too low, since some of the group's writes may be under Others.
	MayLackBytes int64   `json:"mayLackBytes,omitempty"`
	WrittenRate  float64 `json:"writtenBytesPerSecond"`
	// Size sums the objects as last written. It is a lower bound when several replicas are merged.
	Size int64 `json:"size,omitempty"`

	// The rest is set for a kind. Created counts the objects whose create was seen, and Deleted is left to the source.
	Resource     string `json:"resource,omitempty"`
	Created      int    `json:"created,omitempty"`
	CreatedBytes int64  `json:"createdBytes,omitempty"`
	Deleted      int    `json:"deleted,omitempty"`
}

// StoredBytes returns the part of WrittenBytes that was not avoided.
func (g Group) StoredBytes() int64 { return g.WrittenBytes - g.SavedBytes + g.AvoidableBytes }

// Flood names the cause of a kind's new objects.
func (g Group) Flood() cause.Cause { return cause.Flood(g.Name, g.Created, g.CreatedBytes, g.Deleted) }

// Stats answers a Query.
type Stats struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Matched is how many objects the query matched, which Totals and Rates sum. It is a lower bound when several
	// replicas are merged.
	Matched int `json:"matched"`
	Totals
	Rates
	// Evictions is how many objects were forgotten, matching or not.
	Evictions uint64 `json:"evictions"`

	Objects  []Object `json:"objects"`
	Writers  []Group  `json:"writers"`
	GitRepos []Group  `json:"gitRepos"`
	Kinds    []Group  `json:"kinds,omitempty"`
	// Groups are those that the query asked for.
	Groups   []Group  `json:"groups,omitempty"`
	Families []Family `json:"families,omitempty"`
	// Timeline covers all objects, whatever the query.
	Timeline Timeline `json:"timeline"`
}

// ID reads "Bundle fleet-default/shop".
func (o *Object) ID() string { return o.Identity().String() }

// Ref reads "bundle/shop", as commands take it.
func (o *Object) Ref() string { return strings.ToLower(o.Kind) + "/" + o.Name }

// Class returns the most common class. That is "identical" only if there is no other, since those cost nothing.
func (o *Object) Class() string {
	common, most := dedupe.Identical, int64(1)
	for class := dedupe.Noise; class <= dedupe.Relabel; class++ {
		if n := o.Classes[class.String()]; n >= most {
			common, most = class, n
		}
	}
	return common.String()
}

// Diagnose names the likely cause of the object's writes.
func (o *Object) Diagnose() cause.Diagnosis { return o.history().Diagnose() }

func (o *Object) history() *cause.History {
	h := &cause.History{
		Object: o.Identity(), Size: o.Size, BurstWrites: o.Burst.Writes, Recent: o.Recent, Paths: o.Paths,
		Patterns: o.Patterns, Files: o.Files,
		EtcdLimit: o.EtcdLimit,
	}
	h.Creator = o.Creator()
	if len(o.Writers) > 0 {
		h.Writer = o.Writers[0].Name
	}
	if o.Deployments != nil {
		h.DeploymentWrites = o.Deployments.Writes
		for i := range o.Deployments.Busiest {
			h.Deployments = append(h.Deployments, o.Deployments.Busiest[i].history())
		}
	}
	return h
}

// Identity returns the object's names and links.
func (o *Object) Identity() fleet.Object {
	return fleet.Object{
		Kind:      o.Kind,
		Namespace: o.Namespace,
		Name:      o.Name,
		GitRepo:   o.GitRepo,
		HelmOp:    o.HelmOp,
		Bundle:    o.Bundle,
		Cluster:   o.Cluster,
	}
}

// Creator returns the writer of the most creates, or nothing if none was seen.
func (o *Object) Creator() string {
	var most Writer
	for _, w := range o.Writers {
		if w.Creates > most.Creates {
			most = w
		}
	}
	return most.Name
}
