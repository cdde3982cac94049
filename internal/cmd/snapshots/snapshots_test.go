package snapshots

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func taken(base, node string, hour int, bytes int64) Snapshot {
	at := time.Date(2026, 3, 1, hour, 0, 0, 0, time.UTC)
	return Snapshot{Name: fmt.Sprintf("%s-%s-%d", base, node, at.Unix()), Node: node, Created: at, Bytes: bytes}
}

func beyond(place Place) (hours []int) {
	for _, snapshot := range place.Snapshots {
		if snapshot.BeyondRetention {
			hours = append(hours, snapshot.Created.Hour())
		}
	}
	return hours
}

// inS3 names no node, as RKE2 and k3s record it.
func inS3(s Snapshot) Snapshot {
	s.bucket, s.Node = "s3://backups", "s3"
	return s
}

func TestRetentionCountsPerPlaceAndName(t *testing.T) {
	failed := taken("etcd-snapshot", "a", 9, 0)
	failed.Failed = true
	oldest := taken("etcd-snapshot", "a", 1, 100)
	inventory := Survey([]Snapshot{
		taken("etcd-snapshot", "a", 3, 400), oldest, taken("etcd-snapshot", "a", 2, 150),
		taken("on-demand", "a", 0, 90), failed, taken("etcd-snapshot", "z", 1, 100),
	}, 2, "v1.33.1+rke2r1")

	assert.Equal(t, Totals{Count: 5, Failed: 1, Bytes: 840, BeyondCount: 1, BeyondBytes: 100}, inventory.Totals)
	a, z := inventory.Places[0], inventory.Places[1]
	assert.Equal(t, []int{1}, beyond(a))
	assert.EqualValues(t, 310, a.GrowthBytes)
	assert.Equal(t, []string{"sudo rke2 etcd-snapshot delete --etcd-server https://localhost:9345 " + oldest.Name},
		a.Prune)
	assert.Empty(t, z.Prune)
}

func TestABucketKeepsEachNodesNewest(t *testing.T) {
	var all []Snapshot
	for hour := range 5 {
		for _, node := range []string{"a", "a-1", "b"} {
			all = append(all, inS3(taken("etcd-snapshot", node, hour, 1)))
		}
	}
	bucket := Survey(all, 2, "v1.33.4+rke2r1").Places[0]
	assert.Equal(t, []int{0, 0, 0, 1, 1, 1, 2, 2, 2}, beyond(bucket))
	assert.Len(t, bucket.Keep, 6)
}

// The commands are played against the worst that a release does: a name goes from the node's disk and every bucket
// alike.
func TestCommandsDeleteWhatIsListedAndNothingThatIsKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var all []Snapshot
		for i := range 24 {
			snapshot := taken([]string{"on-demand", "on-demand-upgrade"}[i%2], []string{"a", "b"}[i/2%2], i/4, 1)
			for _, file := range []Snapshot{snapshot, inS3(snapshot)} {
				file.Failed = random.IntN(8) == 0
				if random.IntN(3) > 0 {
					all = append(all, file)
				}
			}
		}
		retention := 1 + random.IntN(3)
		places := Survey(all, retention, "v1.34.1+k3s1").Places
		var arguments []string
		for _, place := range places {
			arguments = append(arguments, strings.Fields(strings.Join(place.Prune, " "))...)
		}
		for _, place := range places {
			newer := map[string]int{}
			for _, file := range slices.Backward(place.stored()) {
				require.Equal(t, file.BeyondRetention, slices.Contains(arguments, file.Name), file.Name)
				series := strings.TrimRight(file.Name, "0123456789")
				require.False(t, file.BeyondRetention && newer[series] < retention, "%s is among the newest %d",
					file.Name, retention)
				newer[series]++
			}
		}
	}
}

func TestOddNamesAreKeptOrQuoted(t *testing.T) {
	var all []Snapshot
	for _, base := range []string{"--dir=x", "../x", "a\nb", "a'; reboot #"} {
		all = append(all, taken(base, "a", 1, 1), taken(base, "a", 2, 1))
	}
	twice := taken("etcd-snapshot", "a", 2, 1)
	all = append(all, Snapshot{Name: "by-hand-1", Node: "a"}, Snapshot{Name: "by-hand-2", Node: "a"}, twice, twice)
	assert.Equal(t, []string{`sudo rke2 etcd-snapshot delete 'a'\''; reboot #-a-1772326800'`},
		Survey(all, 1, "v1.26.1+rke2r1").Places[0].Prune)
	assert.Empty(t, Survey([]Snapshot{taken("etcd-snapshot", "a", 1, 1), twice, twice}, 2, "").Places[0].Prune)
}

func TestCompressionIsNotShrinkage(t *testing.T) {
	packed := taken("etcd-snapshot", "a", 2, 10)
	packed.Name += ".zip"
	place := Survey([]Snapshot{taken("etcd-snapshot", "a", 1, 100), packed}, 5, "").Places[0]
	if place.GrowthBytes != 0 || place.Snapshots[1].GrowthBytes != nil {
		t.Errorf("growth %d", place.GrowthBytes)
	}
}

func TestCommandFitsTheRelease(t *testing.T) {
	for release, want := range map[string]string{
		"v1.26.15+rke2r1": "rke2 etcd-snapshot delete",
		"v1.28.8+rke2r1":  "rke2 etcd-snapshot delete",
		"v1.30.2+rke2r1":  "rke2 etcd-snapshot delete --server https://localhost:9345",
		"v1.30.3+rke2r1":  "rke2 etcd-snapshot delete --etcd-server https://localhost:9345",
		"v1.34.1+k3s1":    "k3s etcd-snapshot delete --etcd-server https://localhost:6443",
		"v1.34.1":         "k3s etcd-snapshot delete --etcd-server https://localhost:6443",
	} {
		tool := detect(release, []Snapshot{{distribution: k3s, bucket: "s3://backups"}})
		assert.Equal(t, "sudo "+want+" --etcd-s3=false m n", tool.deleteCommand([]string{"m", "n"}, false))
		assert.Equal(t, "sudo "+want+" --etcd-s3 n", tool.deleteCommand([]string{"n"}, true))
	}
}
