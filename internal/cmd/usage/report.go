// Package usage answers what etcd holds: by resource, by namespace and by object, from a cluster or from a snapshot. It
// reports names and sizes, never values, and changes nothing.
package usage

import "github.com/bundleguard/bundleguard/internal/cmd/coverage"

// Options narrow a report.
type Options struct {
	// Namespace, if set, leaves out every other namespace and the objects of the whole cluster.
	Namespace string
	// Limit is the number of rows in each ranking, or zero for all that are kept.
	Limit int
}

// Report is the whole answer. Sizes are those of objects as the API server encodes them for etcd.
type Report struct {
	coverage.Coverage
	Namespace string `json:"namespace,omitempty"`
	// File is set for a snapshot, and StorageBytes, the size of etcd's file, for a cluster whose metrics tell it.
	File         *File `json:"file,omitempty"`
	StorageBytes int64 `json:"storageBytes,omitempty"`

	Total Totals `json:"total"`
	// Fleet is the part of Total that is in Fleet's API group, or that an object in that group owns.
	Fleet Totals `json:"fleet"`
	// Resources and Namespaces are complete, largest first.
	Resources  []Row `json:"resources"`
	Namespaces []Row `json:"namespaces"`
	// Largest ranks objects by their size, and MostHistory by that of their older revisions.
	Largest     []Object  `json:"largest"`
	MostHistory []Object  `json:"mostHistory,omitempty"`
	Findings    []Finding `json:"findings"`
	// Unlisted names the resources of which no object could be listed.
	Unlisted []string `json:"unlisted,omitempty"`

	limit int
}

// File splits a database into parts that add up to Bytes. It covers every namespace, whatever the options say.
type File struct {
	Bytes int64 `json:"bytes"`
	// LiveBytes is the newest revision of each object that exists, and HistoryBytes every other revision.
	LiveBytes    int64 `json:"liveBytes"`
	HistoryBytes int64 `json:"historyBytes"`
	FreeBytes    int64 `json:"freeBytes"`
	// OverheadBytes is the rest: keys, etcd's own records, and the unused ends of pages.
	OverheadBytes int64 `json:"overheadBytes"`
	// Revision is the newest one.
	Revision int64 `json:"revision"`
	// Encrypted and Undecodable count live objects that are known only by their key and size.
	Encrypted   int64 `json:"encryptedObjects"`
	Undecodable int64 `json:"undecodableObjects"`
	NoSpace     bool  `json:"noSpaceAlarm"`
}

// Totals sums objects.
type Totals struct {
	Objects int64 `json:"objects"`
	Bytes   int64 `json:"bytes"`
	// HistoryRevisions and HistoryBytes are known only from a snapshot.
	HistoryRevisions int64 `json:"historyRevisions,omitempty"`
	HistoryBytes     int64 `json:"historyBytes,omitempty"`
	// EstimatedObjects are those of Objects that were counted and not listed. Their part of Bytes is an estimate, or
	// missing if the API server offers none.
	EstimatedObjects int64 `json:"estimatedObjects,omitempty"`
}

func (t *Totals) add(more Totals) {
	t.Objects += more.Objects
	t.Bytes += more.Bytes
	t.HistoryRevisions += more.HistoryRevisions
	t.HistoryBytes += more.HistoryBytes
	t.EstimatedObjects += more.EstimatedObjects
}

func (t Totals) allBytes() int64 { return t.Bytes + t.HistoryBytes }

// Row is one resource, such as bundles.fleet.cattle.io, or one namespace.
type Row struct {
	Name string `json:"name"`
	Totals
}

// The rows that are not a resource or a namespace.
const (
	otherKeys        = "(other keys)"
	clusterScoped    = "(cluster-scoped)"
	unknownNamespace = "(not listed)"
)

// Object is one place in a ranking.
type Object struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Bytes is what the ranking goes by.
	Bytes int64 `json:"bytes"`
}

// Finding is something that is worth cleaning up.
type Finding struct {
	// Type is one of the types that docs/commands/usage.md lists.
	Type      string `json:"type"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Objects   int64  `json:"objects"`
	Bytes     int64  `json:"bytes"`
	// Names is set where only some of a resource's objects are meant, and no selector tells them from the rest.
	Names   []string `json:"names,omitempty"`
	Summary string   `json:"summary"`
	Remedy  string   `json:"remedy"`
	// Command starts on the remedy. It is printed and never run.
	Command string `json:"command,omitempty"`
}
