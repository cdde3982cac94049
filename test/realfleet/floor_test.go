//go:build realfleet && linux

package realfleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// A floorReader reads etcd's history, event by event, and works out the least that each event had to store:
//
//   - every real change of spec or metadata, which a commit label alone is not;
//   - every write of a Cluster, and every change of a BundleDeployment's status other than a timestamp;
//   - of an object that sums others up, each state that it enters once, and its last status;
//   - every write of another kind, but for Events and the guard's own ConfigMaps.
//
// It shares no code with the guard's classes.
type floorReader struct {
	cluster *cluster.Cluster
	read    cluster.EtcdCounters
	// latest has the newest copy of each of Fleet's objects, by key.
	latest map[string]digest
}

// A digest is what the floor needs of one stored copy.
type digest struct {
	resource     string
	bytes        int64
	spec, status uint64
	// state is the overall state, and shown is for people.
	state, shown string
	polledAt     string
	needed       bool
}

// tally is the bytes stored and the floor, by resource, and the copies of each object, by key.
type tally struct {
	stored, floor map[string]int64
	copies        map[string][]digest
}

// next reads all that has been stored since the last call.
func (f *floorReader) next(t *testing.T) tally {
	now, err := f.cluster.Etcd(t.Context())
	require.NoError(t, err)
	sum := tally{map[string]int64{}, map[string]int64{}, map[string][]digest{}}
	err = f.cluster.EtcdPuts(t.Context(), f.read, now, func(p cluster.Put) {
		sum.stored[p.Resource()] += p.Bytes()
		switch {
		case strings.HasPrefix(p.Key, "/registry/"+fixture.Group+"/"):
			sum.copies[p.Key] = append(sum.copies[p.Key], digestOf(t, p))
		case p.Resource() != "events" && !strings.Contains(p.Key, "/bundleguard-"):
			sum.floor[p.Resource()] += p.Bytes()
		}
	})
	require.NoError(t, err)
	f.read = now

	for key, copies := range sum.copies {
		markNeeded(f.latest[key], copies)
		f.latest[key] = copies[len(copies)-1]
		for _, c := range copies {
			if c.needed {
				sum.floor[c.resource] += c.bytes
			}
		}
	}
	return sum
}

// markNeeded marks those of one object's copies that are part of the floor.
func markNeeded(before digest, copies []digest) {
	entered, previous, lastNeeded := map[string]bool{}, before, before
	for i := range copies {
		c := &copies[i]
		switch {
		case c.spec != previous.spec, c.resource == "clusters":
			c.needed = true
		case c.resource == "bundledeployments":
			c.needed = c.status != previous.status
		case c.state != previous.state && !entered[c.state]:
			c.needed, entered[c.state] = true, true
		case i == len(copies)-1:
			c.needed = c.status != lastNeeded.status
		}
		if c.spec == previous.spec && c.status == previous.status {
			c.shown = map[bool]string{true: "wake", false: "poll"}[c.polledAt == previous.polledAt]
		}
		previous = *c
		if c.needed {
			lastNeeded = *c
		}
	}
}

var timestamps = regexp.MustCompile(`"(lastUpdateTime|lastTransitionTime|lastPollingTriggered)":"[^"]*"`)

func digestOf(t *testing.T, p cluster.Put) digest {
	var object struct {
		Metadata     metav1.ObjectMeta
		Spec, Status json.RawMessage
	}
	require.NoError(t, json.Unmarshal(p.Value, &object))
	var status struct {
		ObservedGeneration, ReferenceCount           int
		Commit, PollingCommit, GitJobStatus, Version string
		LastPollingTriggered                         string
		Display                                      struct{ State string }
		Summary                                      struct{ Ready, DesiredReady int }
		Conditions                                   []struct{ Type, Status string }
	}
	if object.Status != nil {
		require.NoError(t, json.Unmarshal(object.Status, &status))
	}

	object.Metadata.ManagedFields, object.Metadata.Generation = nil, 0
	delete(object.Metadata.Labels, fixture.CommitLabel)
	return digest{
		resource: p.Resource(),
		bytes:    p.Bytes(),
		spec:     xxhash.Sum64(append(fixture.JSON(object.Metadata), object.Spec...)),
		status:   xxhash.Sum64(timestamps.ReplaceAll(object.Status, nil)),
		state: fmt.Sprint(status.ObservedGeneration, status.ReferenceCount > 0, status.Commit, status.PollingCommit,
			status.GitJobStatus, status.Version, status.Display, status.Conditions),
		polledAt: status.LastPollingTriggered,
		shown:    fmt.Sprintf("%s%d/%d", status.Display.State, status.Summary.Ready, status.Summary.DesiredReady),
	}
}

func total(byResource map[string]int64) (bytes int64) {
	for _, n := range byResource {
		bytes += n
	}
	return bytes
}

// String gives the megabytes stored and the floor, by resource.
func (sum tally) String() string {
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(sum.stored)) {
		if bytes := sum.stored[resource]; bytes >= 10_000 {
			parts = append(parts, fmt.Sprintf("%s %.2f/%.2f", resource, mb(bytes), mb(sum.floor[resource])))
		}
	}
	return fmt.Sprintf("%.2f/%.2f MB: %s", mb(total(sum.stored)), mb(total(sum.floor)), strings.Join(parts, ", "))
}

// listCopies gives the state and count in each stored copy of one object. A + marks one that is above the floor.
func (sum tally) listCopies(resource, name string) string {
	var parts []string
	for _, c := range sum.copies[strings.Join([]string{"/registry", fixture.Group, resource, workspace, name}, "/")] {
		parts = append(parts, map[bool]string{false: "+"}[c.needed]+c.shown)
	}
	return strings.Join(parts, " ")
}

func mb(bytes int64) float64 { return float64(bytes) / 1e6 }
