package snapshots

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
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

func TestRetentionCountsPerPlaceAndName(t *testing.T) {
	failed := taken("etcd-snapshot", "a", 9, 0)
	failed.Failed = true
	inS3 := func(s Snapshot) Snapshot { s.bucket = "s3://backups"; return s }
	inventory := Survey([]Snapshot{
		taken("etcd-snapshot", "a", 3, 400), taken("etcd-snapshot", "a", 1, 100), taken("etcd-snapshot", "a", 2, 150),
		taken("on-demand", "a", 0, 90), failed, taken("etcd-snapshot", "z", 1, 100),
		inS3(taken("etcd-snapshot", "a", 1, 100)), inS3(taken("etcd-snapshot", "z", 2, 100)), inS3(taken("etcd-snapshot", "a", 3, 400)),
	}, 2, "v1.33.1+rke2r1")

	if want := (Totals{Count: 8, Failed: 1, Bytes: 1440, BeyondCount: 2, BeyondBytes: 200}); inventory.Totals != want {
		t.Errorf("totals %+v, want %+v", inventory.Totals, want)
	}
	a, z, s3 := inventory.Places[0], inventory.Places[1], inventory.Places[2]
	if !slices.Equal(beyond(a), []int{1}) || beyond(z) != nil || !slices.Equal(beyond(s3), []int{1}) || a.GrowthBytes != 310 {
		t.Errorf("beyond retention: %v, %v, %v; growth %d", beyond(a), beyond(z), beyond(s3), a.GrowthBytes)
	}
	const prune = "sudo rke2 etcd-snapshot prune --etcd-server https://localhost:9345 --name etcd-snapshot --etcd-snapshot-retention 2"
	if !slices.Equal(a.Prune, []string{prune + " --etcd-s3=false"}) || z.Prune != nil || !slices.Equal(s3.Prune, []string{prune + " --etcd-s3"}) {
		t.Errorf("commands: %q, %q, %q", a.Prune, z.Prune, s3.Prune)
	}
}

func TestFlagsMatchWhatAPrefixWouldDelete(t *testing.T) {
	renamed := taken("on-demand", "old-name", 1, 1)
	renamed.Node = "a"
	place := Survey([]Snapshot{taken("on-demand-upgrade", "a", 0, 1), renamed, taken("on-demand", "a", 2, 1)}, 1, "").Places[0]
	if !slices.Equal(beyond(place), []int{0, 1}) || len(place.Prune) != 1 || !strings.Contains(place.Prune[0], "--name on-demand ") {
		t.Errorf("beyond retention %v by %q", beyond(place), place.Prune)
	}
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
		"v1.27.11+rke2r1": "rke2 etcd-snapshot prune --name n --snapshot-retention 3",
		"v1.28.8+rke2r1":  "rke2 etcd-snapshot prune --name n --etcd-snapshot-retention 3",
		"v1.30.2+rke2r1":  "rke2 etcd-snapshot prune --server https://localhost:9345 --name n --etcd-snapshot-retention 3",
		"v1.30.3+rke2r1":  "rke2 etcd-snapshot prune --etcd-server https://localhost:9345 --name n --etcd-snapshot-retention 3",
		"v1.34.1+k3s1":    "k3s etcd-snapshot prune --etcd-server https://localhost:6443 --name n --etcd-snapshot-retention 3",
	} {
		if got := detect(release, nil).prune("n", 3, false); got != "sudo "+want {
			t.Errorf("%s: %s", release, got)
		}
	}
	if got := detect("v1.34.1", []Snapshot{{distribution: k3s}}).prune("a'; reboot #", 1, false); !strings.HasPrefix(got, "sudo k3s ") ||
		!strings.Contains(got, `--name 'a'\''; reboot #' `) {
		t.Errorf("got %s", got)
	}
}
