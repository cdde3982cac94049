package snapshots

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	rke2 = "rke2"
	k3s  = "k3s"
)

// tool is one release's etcd-snapshot command.
type tool struct {
	program string
	// serverFlag picks the server to talk to. It is empty in releases whose command works on the local disk itself.
	serverFlag string
	// guessed means that the API server's version named no release.
	guessed bool
	hasS3   bool
}

// firstPatches gives, for each minor version in which the flags changed, the first patch release that took --server,
// and the first that renamed it to --etcd-server.
var firstPatches = map[uint]struct{ server, etcdServer uint }{
	27: {13, 16},
	28: {9, 12},
	29: {4, 7},
	30: {0, 3},
}

func detect(serverVersion string, all []Snapshot) tool {
	t := tool{serverFlag: "--etcd-server"}
	t.hasS3 = slices.ContainsFunc(all, func(s Snapshot) bool { return s.bucket != "" })
	for _, program := range []string{rke2, k3s} {
		if strings.Contains(serverVersion, "+"+program) {
			t.program = program
		}
	}
	release, err := version.ParseGeneric(serverVersion)
	t.guessed = t.program == "" || err != nil
	if t.guessed {
		for _, snapshot := range all {
			t.program = cmp.Or(t.program, snapshot.distribution)
		}
		t.program = cmp.Or(t.program, rke2)
		return t
	}

	first, changed := firstPatches[release.Minor()]
	switch patch := release.Patch(); {
	case release.Minor() < 27 || changed && patch < first.server:
		t.serverFlag = ""
	case changed && patch < first.etcdServer:
		t.serverFlag = "--server"
	}
	return t
}

func (t tool) localServer() string {
	if t.program == k3s {
		return "https://localhost:6443"
	}
	return "https://localhost:9345"
}

// deleteCommand goes by name. What prune would delete depends on the release, the config file and when it is run.
func (t tool) deleteCommand(names []string, s3 bool) string {
	command := "sudo " + t.program + " etcd-snapshot delete"
	if t.serverFlag != "" {
		command += " " + t.serverFlag + " " + t.localServer()
	}
	switch {
	case s3:
		command += " --etcd-s3"
	case t.hasS3:
		command += " --etcd-s3=false" // Otherwise it fails whenever the config file's bucket cannot be reached.
	}
	for _, name := range names {
		command += " " + printers.ShellWord(name)
	}
	return command
}

func (t tool) notes() []string {
	notes := []string{"Each node deletes only from its own disk, " +
		"so run each command on the node that it is listed under. " +
		"They change no setting: scheduled snapshots build up again to etcd-snapshot-retention."}
	if t.guessed {
		notes = append(notes, fmt.Sprintf("The API server's version names no RKE2 or k3s release, "+
			"so the commands are for a current %s. "+
			"Releases from April to June 2024 need --server %s in place of --etcd-server.", t.program, t.localServer()))
	}
	if t.hasS3 {
		notes = append(notes, "The S3 command takes the bucket and its keys from the node's config, "+
			"and deletes the same names from that "+
			"node's disk, so a name that is kept in any place is deleted in none. Do not use prune in its stead: "+
			"it counts all nodes' "+
			"snapshots in a bucket together, and newer releases go by etcd-s3-retention whatever "+
			"etcd-snapshot-retention says.")
	}
	return notes
}
